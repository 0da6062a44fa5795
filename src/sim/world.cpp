#include "sim/world.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <queue>
#include <string>
#include <unordered_map>
#include <utility>

#include "sim/engine.hpp"

namespace warmroute::sim {
namespace {

constexpr Time start{1h};  // not the clock's zero, which the router may take for "never yet"
constexpr Duration probe_interval = 2s;

struct Arrival {
  Time time;
  std::uint32_t session = 0;
  std::uint32_t turn = 0;

  auto operator<=>(const Arrival&) const = default;
};

EngineReport report_of(const Engine& engine, Time started) {
  const EngineSettings& settings = engine.settings();
  return {.cache_tokens = settings.cache_tokens,
          .page_tokens = settings.page_tokens,
          .prefix_caching = true,
          .running = static_cast<std::uint32_t>(engine.running()),
          .waiting = static_cast<std::uint32_t>(engine.waiting()),
          .kv_usage = static_cast<double>(engine.cache().held_tokens()) / static_cast<double>(settings.cache_tokens),
          .prompt_tokens_total = engine.totals().prompt_tokens,
          .cached_tokens_total = engine.totals().cached_tokens,
          .started_at = to_seconds(started.time_since_epoch())};
}

// A request is known by its place in `records_`, which is also its JobId.
class World {
 public:
  World(const Workload& workload, const Scenario& scenario, std::unique_ptr<core::Policy> policy)
      : workload_(workload),
        scenario_(scenario),
        router_(std::move(policy), scenario.limits),
        requests_left_(count_requests(workload)) {
    records_.reserve(requests_left_);
    tickets_.reserve(requests_left_);
    for (const Change& change : scenario.changes) changes_.emplace(start + change.time, change);
    for (const EngineSettings& settings : scenario.replicas) add_replica(settings);
    for (std::uint32_t session = 0; session < workload.sessions.size(); ++session) schedule(session, 0);
  }

  std::vector<Record> run() && {
    while (requests_left_ > 0) {
      step();
      take_admissions();
    }
    return std::move(records_);
  }

 private:
  void step() {
    const auto first_poll = std::ranges::min_element(next_polls_);
    const Time poll_time = first_poll == next_polls_.end() ? never : *first_poll;
    const Time change_time = changes_.empty() ? never : changes_.begin()->first;
    now_ = std::min({poll_time, change_time, next_probe_, arrivals_.empty() ? never : arrivals_.top().time});
    if (now_ == poll_time) {
      poll(static_cast<core::ReplicaId>(first_poll - next_polls_.begin()));
    } else if (now_ == change_time) {
      apply(changes_.extract(changes_.begin()).mapped());
    } else if (now_ == next_probe_) {
      for (core::ReplicaId replica = 0; replica < engines_.size(); ++replica) probe(replica);
      router_.tick(now_);
      next_probe_ += probe_interval;
    } else {
      send_next();
    }
  }

  void add_replica(EngineSettings settings) {
    const core::ReplicaId replica = router_.add_replica(std::to_string(engines_.size()));
    engines_.emplace_back(settings);
    next_polls_.push_back(never);
    started_.push_back(now_);
    probe(replica);
  }

  void probe(core::ReplicaId replica) {
    router_.observe(replica, core::Probe::passed, now_);
    if (scenario_.engine_metrics) router_.observe(replica, report_of(engines_[replica], started_[replica]), now_);
  }

  void apply(const Change& change) {
    Engine& engine = engines_.at(change.replica);
    switch (change.kind) {
      case Change::Kind::add: add_replica(engine.settings()); return;
      case Change::Kind::set_speed: engine.set_speed(change.speed, now_); break;
      case Change::Kind::restart:
        engine.restart(now_);
        started_[change.replica] = now_;
        break;
    }
    next_polls_[change.replica] = engine.next_poll();
  }

  void schedule(std::uint32_t session, std::uint32_t turn) {
    const auto& turns = workload_.sessions[session].turns;
    if (turn < turns.size()) arrivals_.push({.time = now_ + turns[turn].delay, .session = session, .turn = turn});
  }

  void send_next() {
    const Arrival arrival = arrivals_.top();
    arrivals_.pop();
    if (workload_.loop == Loop::open) schedule(arrival.session, arrival.turn + 1);
    const Session& session = workload_.sessions[arrival.session];
    const JobId request = records_.size();
    records_.push_back({.session = arrival.session,
                        .turn = arrival.turn,
                        .prompt_tokens = prompt_tokens_of(session, arrival.turn),
                        .output_tokens = session.turns[arrival.turn].output.tokens,
                        .sent = now_ - start});
    std::vector<Chunk> chunks = chunks_of(request);
    const core::Admission admission = router_.submit(fingerprint_of(chunks, scenario_.policy.prefix_length), now_);
    tickets_.push_back(admission.ticket);
    admit(request, admission, std::move(chunks));
  }

  [[nodiscard]] std::vector<Chunk> chunks_of(JobId request) const {
    return sim::chunks_of(workload_.sessions[records_[request].session], records_[request].turn);
  }

  void admit(JobId request, const core::Admission& admission, std::vector<Chunk> chunks) {
    if (admission.grant) {
      dispatch(request, *admission.grant, std::move(chunks));
    } else if (admission.refusal) {
      close(request);
    } else {
      queued_.emplace(admission.ticket, request);
    }
  }

  void take_admissions() {
    if (queued_.empty()) return;
    for (auto batch = router_.take_admissions(); !batch.empty(); batch = router_.take_admissions()) {
      for (const core::Admission& admission : batch) {
        const JobId request = queued_.extract(admission.ticket).mapped();
        admit(request, admission, chunks_of(request));
      }
    }
  }

  void dispatch(JobId request, const core::Grant& grant, std::vector<Chunk> chunks) {
    Record& record = records_[request];
    record.replica = grant.replica;
    record.reason = to_string(grant.reason);
    Engine& engine = engines_[grant.replica];
    Job job{.id = request,
            .chunks = std::move(chunks),
            .prompt_tokens = record.prompt_tokens,
            .output_tokens = record.output_tokens};
    if (!engine.submit(std::move(job), now_)) finish(request, core::Outcome::rejected);
    next_polls_[grant.replica] = engine.next_poll();
  }

  void poll(core::ReplicaId replica) {
    while (const auto event = engines_[replica].poll(now_)) {
      switch (event->kind) {
        case JobEvent::Kind::first_token:
          records_[event->job].first_token = now_ - start;
          records_[event->job].cached_tokens = event->cached_tokens;
          router_.first_token(tickets_[event->job], now_);
          break;
        case JobEvent::Kind::finished: finish(event->job, core::Outcome::served); break;
        case JobEvent::Kind::lost: retry_or_fail(event->job); break;
      }
    }
    next_polls_[replica] = engines_[replica].next_poll();
  }

  void retry_or_fail(JobId request) {
    const bool client_has_tokens = records_[request].cached_tokens.has_value();
    const auto grant = client_has_tokens ? std::nullopt : router_.retry(tickets_[request], core::Outcome::broken, now_);
    if (grant) {
      dispatch(request, *grant, chunks_of(request));
    } else {
      finish(request, core::Outcome::broken);
    }
  }

  void finish(JobId request, core::Outcome outcome) {
    Record& record = records_[request];
    record.succeeded = outcome == core::Outcome::served;
    const Usage usage{.prompt_tokens = record.prompt_tokens,
                      .cached_tokens = record.cached_tokens,
                      .output_tokens = record.output_tokens};
    router_.finish(tickets_[request], outcome, record.succeeded && scenario_.reply_usage ? usage : Usage{}, now_);
    close(request);
  }

  void close(JobId request) {
    Record& record = records_[request];
    record.finished = now_ - start;
    --requests_left_;
    if (workload_.loop == Loop::closed) schedule(record.session, record.turn + 1);
  }

  const Workload& workload_;
  const Scenario& scenario_;
  core::Router router_;
  Time now_ = start;
  Time next_probe_ = start + probe_interval;
  std::multimap<Time, Change> changes_;
  std::priority_queue<Arrival, std::vector<Arrival>, std::greater<>> arrivals_;

  // By replica.
  std::vector<Engine> engines_;
  std::vector<Time> next_polls_;
  std::vector<Time> started_;

  // By request.
  std::vector<Record> records_;
  std::vector<core::Ticket> tickets_;

  std::unordered_map<core::Ticket, JobId> queued_;
  std::size_t requests_left_;
};

}  // namespace

std::vector<Record> simulate(const Workload& workload, const Scenario& scenario) {
  return simulate(workload, scenario, core::make_policy(scenario.policy, scenario.seed));
}

std::vector<Record> simulate(const Workload& workload, const Scenario& scenario, std::unique_ptr<core::Policy> policy) {
  return World(workload, scenario, std::move(policy)).run();
}

}  // namespace warmroute::sim
