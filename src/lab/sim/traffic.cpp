#include "lab/sim/traffic.hpp"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cmath>
#include <map>
#include <utility>

#include "base/random.hpp"
#include "lab/sim/kv_cache.hpp"

namespace warmroute::sim {
namespace {

// Keeps virtual time far from overflow, whatever the rate.
constexpr double delay_seconds_max = 1e9;

Duration start_of(const Session& session) { return session.turns.front().delay; }

// Sessions that start together keep their order.
void sort_by_start(std::vector<Session>& sessions) {
  std::multimap<Duration, Session> by_start;
  for (Session& session : sessions) {
    const Duration start = start_of(session);
    by_start.emplace(start, std::move(session));
  }
  sessions.clear();
  for (auto& [start, session] : by_start) sessions.push_back(std::move(session));
}

Duration scaled(Duration delay, double factor) {
  return from_seconds(std::min(to_seconds(delay) * factor, delay_seconds_max));
}

// In a closed loop only the starts are known beforehand.
Duration last_known_time(const Session& session, Loop loop) {
  if (loop == Loop::closed) return start_of(session);
  Duration time{};
  for (const Turn& turn : session.turns) time += turn.delay;
  return time;
}

Session with_fresh_text(Session session, std::uint64_t lap) {
  const auto refresh = [lap](Segment& segment) { segment.id = chain(segment.id, lap); };
  std::ranges::for_each(session.preamble, refresh);
  for (Turn& turn : session.turns) {
    refresh(turn.input);
    refresh(turn.output);
    std::ranges::for_each(turn.prompt, refresh);
  }
  return session;
}

// An endless cache.
class Memory {
 public:
  // Returns the tokens of the prompt that are new.
  std::uint32_t add(const std::vector<Chunk>& chunks) {
    seen_.insert(chunks.back().hash);
    std::uint32_t tokens = 0;
    for (auto chunk = chunks.rbegin() + 1; chunk != chunks.rend() && seen_.insert(chunk->hash).second; ++chunk)
      tokens += chunk->tokens;
    return tokens;
  }

 private:
  boost::unordered_flat_set<Hash> seen_;
};

}  // namespace

Duration Pacing::delay_of(const Session& session, std::size_t turn) const {
  const Duration delay = session.turns[turn].delay;
  if (is_fixed) return delay;
  if (turn > 0) return stretch_turns ? scaled(delay, 1 / requests_per_second) : delay;
  const double place = to_seconds(delay);
  const double seconds = place < ramp_requests ? 2 * std::sqrt(place * ramp_requests) : place + ramp_requests;
  return scaled(from_seconds(seconds), 1 / requests_per_second);
}

Pacing pacing_of(const Traffic& traffic, double requests_per_second) {
  return {.requests_per_second = requests_per_second,
          .ramp_requests = static_cast<double>(traffic.warm_up_requests) / 3,
          .stretch_turns = traffic.stretch_turns,
          .is_fixed = traffic.workload.crowd.sessions > 0};
}

Workload at_rate(const Traffic& traffic, double requests_per_second) {
  const Pacing pacing = pacing_of(traffic, requests_per_second);
  Workload workload = traffic.workload;
  for (Session& session : workload.sessions) {
    for (std::size_t turn = 0; turn < session.turns.size(); ++turn)
      session.turns[turn].delay = pacing.delay_of(session, turn);
  }
  return workload;
}

void make_crowd(Traffic& traffic, std::uint32_t sessions) {
  Workload& workload = traffic.workload;
  workload.loop = Loop::closed;
  workload.crowd = {.sessions = sessions, .requests = traffic.requests};
  double think_seconds = 0;
  for (Session& session : workload.sessions) {
    session.turns.front().delay = {};
    for (const Turn& turn : session.turns) think_seconds += to_seconds(turn.delay);
  }
  const double gap_seconds = think_seconds / static_cast<double>(workload.sessions.size()) / sessions;
  for (std::uint32_t session = 0; session < count_starters(workload); ++session) {
    workload.sessions[session].turns.front().delay = from_seconds(session * gap_seconds);
  }
}

void scatter_starts(Workload& workload, std::uint64_t seed) {
  Random random(chain(seed, workload.sessions.size()));
  const auto seconds = static_cast<double>(count_requests(workload));
  std::vector<Duration> starts(workload.sessions.size());
  for (Duration& start : starts) start = from_seconds(random.uniform() * seconds);
  std::ranges::sort(starts);
  for (std::size_t session = 0; session < starts.size(); ++session)
    workload.sessions[session].turns.front().delay = starts[session];
}

std::optional<double> recorded_rate(const Workload& trace) {
  Duration first = Duration::max();
  Duration last{};
  for (const Session& session : trace.sessions) {
    first = std::min(first, start_of(session));
    last = std::max(last, last_known_time(session, trace.loop));
  }
  if (last <= first) return std::nullopt;
  // One more mean gap follows the last request, so that a repeat of the trace does not start on top of it.
  const auto requests = static_cast<double>(count_requests(trace));
  const double times = trace.loop == Loop::open ? requests : static_cast<double>(trace.sessions.size());
  return requests / (to_seconds(last - first) * times / (times - 1));
}

Traffic traffic_of_trace(Workload trace, std::size_t requests, std::uint64_t seed) {
  sort_by_start(trace.sessions);
  const auto rate = recorded_rate(trace);
  Traffic traffic{.workload = {.loop = trace.loop, .bodies_path = trace.bodies_path, .notes = trace.notes},
                  .stretch_turns = rate && trace.loop == Loop::open};
  const Duration first = start_of(trace.sessions.front());
  const auto lap_time = from_seconds(static_cast<double>(count_requests(trace)));
  for (std::size_t next = 0; traffic.requests < requests; ++next) {
    const std::size_t lap = next / trace.sessions.size();
    const Session& original = trace.sessions[next % trace.sessions.size()];
    Session& session = traffic.workload.sessions.emplace_back(lap == 0 ? original : with_fresh_text(original, lap));
    if (traffic.stretch_turns) {
      for (Turn& turn : session.turns) turn.delay = scaled(turn.delay, *rate);
    }
    session.turns.front().delay =
        scaled(start_of(original) - first, rate.value_or(0)) + (lap_time * static_cast<Duration::rep>(lap));
    traffic.requests += session.turns.size();
  }
  if (!rate) scatter_starts(traffic.workload, seed);
  return traffic;
}

void spread_ties(Workload& trace) {
  std::map<Duration, std::vector<Session*>> by_start;
  for (Session& session : trace.sessions) by_start[start_of(session)].push_back(&session);
  for (auto tie = by_start.begin(); tie != by_start.end() && std::next(tie) != by_start.end(); ++tie) {
    const Duration gap = (std::next(tie)->first - tie->first) / std::ssize(tie->second);
    Duration start = tie->first;
    for (Session* session : tie->second) session->turns.front().delay = std::exchange(start, start + gap);
  }
}

void keep_first(Workload& workload, std::size_t requests) {
  std::size_t sessions = 0;
  for (; sessions < workload.sessions.size() && requests > 0; ++sessions) {
    std::vector<Turn>& turns = workload.sessions[sessions].turns;
    turns.resize(std::min(turns.size(), requests));
    requests -= turns.size();
  }
  workload.sessions.resize(sessions);
}

double estimate_rate(const Workload& workload, std::span<const EngineSettings> replicas) {
  const EngineSettings& engine = replicas.front();
  Memory memory;
  double seconds = 0;
  for (const Session& session : workload.sessions) {
    for (std::size_t turn = 0; turn < session.turns.size(); ++turn) {
      const double context = prompt_tokens_of(session, turn);
      const double prefilled = memory.add(chunks_of(session, turn));
      const double decoded = session.turns[turn].output.tokens;
      seconds += prefilled * (engine.token_seconds + ((context - (prefilled / 2)) * engine.attention_seconds));
      seconds += decoded * (engine.token_seconds + (context * engine.kv_read_seconds) +
                            (engine.step_seconds / engine.sequences_max));
    }
  }
  double speed = 0;
  for (const EngineSettings& replica : replicas) speed += replica.speed;
  return speed * static_cast<double>(count_requests(workload)) / (2 * seconds);
}

double ceiling_hit_rate(const Workload& workload, std::span<const Record> records, std::size_t warm_up_requests) {
  Memory memory;
  double prompt_tokens = 0;
  double new_tokens = 0;
  for (std::size_t next = 0; next < records.size(); ++next) {
    const Session& session = workload.sessions[records[next].session];
    const std::uint32_t tokens = memory.add(chunks_of(session, records[next].turn));
    if (next < warm_up_requests) continue;
    prompt_tokens += prompt_tokens_of(session, records[next].turn);
    new_tokens += tokens;
  }
  return prompt_tokens > 0 ? 1 - (new_tokens / prompt_tokens) : 0;
}

double pooled_hit_rate(const Workload& workload, std::span<const Record> records, std::size_t warm_up_requests,
                       std::uint64_t cache_tokens) {
  KvCache cache(cache_tokens, /*page_tokens=*/1);
  double prompt_tokens = 0;
  double cached_tokens = 0;
  for (std::size_t next = 0; next < records.size(); ++next) {
    const Record& record = records[next];
    const std::vector<Chunk> chunks = chunks_of(workload.sessions[record.session], record.turn);
    if (next >= warm_up_requests) {
      prompt_tokens += record.prompt_tokens;
      cached_tokens += std::min(cache.cached_tokens(chunks), record.prompt_tokens);
    }
    if (const auto hold = cache.acquire(chunks)) {
      cache.publish(*hold, tokens_in(chunks));
      cache.release(*hold);
    }
  }
  return prompt_tokens > 0 ? cached_tokens / prompt_tokens : 0;
}

}  // namespace warmroute::sim
