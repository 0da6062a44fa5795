#include "lab/sim/world.hpp"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <queue>
#include <string>
#include <utility>

#include "base/random.hpp"
#include "core/failover/attempts.hpp"
#include "lab/sim/keep_warm.hpp"
#include "lab/sim/referee.hpp"
#include "lab/sim/site.hpp"

namespace warmroute::sim {
namespace {

constexpr Time start{1h};  // not the clock's zero, which the router may take for "never yet"
constexpr Duration probe_interval = 2s;
constexpr JobId prefill_leg_bit = JobId{1} << 48U;

struct Arrival {
  Time time;
  std::uint32_t session = 0;
  std::uint32_t turn = 0;

  auto operator<=>(const Arrival&) const = default;
};

// A request is known by its place in `records_`, which is also its JobId.
class World final : public Oracle {
  // One request on its way. It parks until the world has something to tell it.
  struct Flight final : core::Carrier {
    Flight(World& its_world, JobId its_id, std::uint32_t its_gateway)
        : world(its_world), id(its_id), gateway(its_gateway) {}

    [[nodiscard]] bool must_wait() const override { return !replica; }
    Task<bool> wait() override {
      world.enqueue(*this);
      co_await Park(parked);
      co_return replica.has_value();
    }
    Task<core::Outcome> attempt() override {
      if (grant.is_split || grant.pulls_from) co_await world.bring_kv(*this);
      ending = world.dispatch(*this);
      if (!ending) co_await Park(parked);
      world.set_charge(id, {});
      co_return *ending;
    }
    [[nodiscard]] core::Progress progress() const override {
      const bool has_tokens = world.scenario_.stream && world.records_[id].cached_tokens;
      return {.client_has_bytes = has_tokens, .can_go_on = ticket && !has_tokens};
    }
    Task<bool> move_on(core::Outcome outcome) override {
      core::Router& router = world.gateways_[gateway];
      const auto next = router.retry(*ticket, outcome, world.now_);
      take(next);
      co_return next || router.requeue(*ticket, outcome, world.now_);
    }
    Task<> conclude(core::Outcome outcome) override {
      world.finish(id, outcome);
      co_return;
    }

    void take(const std::optional<core::Grant>& given) {
      replica = given ? std::optional(given->replica) : std::nullopt;
      grant = given.value_or(core::Grant());
      if (given) world.records_[id].reason = to_string(given->reason);
    }
    void end_attempt(core::Outcome outcome) {
      ending = outcome;
      unpark(parked);
    }

    World& world;
    JobId id;
    std::uint32_t gateway;
    std::optional<core::Ticket> ticket;  // none for a request that bypasses the router
    std::optional<core::ReplicaId> replica;
    core::Grant grant;
    std::uint32_t received_tokens = 0;
    std::optional<std::uint32_t> prefill_cached_tokens;  // on its prefill replica
    std::vector<Chunk> chunks;                           // until the first attempt
    Backlog charge;
    bool is_held = false;
    Time gives_up_at;  // in the queue
    std::optional<core::Outcome> ending;
    std::coroutine_handle<> parked;
    std::optional<Task<>> task;
  };

 public:
  // The run ends with the first `requests`.
  World(const Workload& workload, std::optional<Pacing> pacing, std::size_t requests, const Scenario& scenario)
      : workload_(workload),
        pacing_(pacing),
        scenario_(scenario),
        gateways_(
            scenario.gateways, [this](std::uint32_t gateway) { return policy_for(gateway); }, scenario.limits),
        requests_(requests),
        requests_left_(requests) {
    if (scenario.keep_warm && !scenario.peer) keep_warm_.emplace(gateways_[0]);
    records_.reserve(count_requests(workload));
    for (const Change& change : scenario.changes) changes_.emplace(start + change.time, change);
    for (const EngineSettings& settings : scenario.replicas) add_replica(settings);
    gateways_.meet(now_);
    while (next_session_ < count_starters(workload)) schedule(next_session_++, 0);
  }

  std::vector<Record> run() {
    while (requests_left_ > 0) step();
    records_.resize(requests_);
    return std::move(records_);
  }

  double run_judged(const Slo& slo, std::size_t warm_up_requests) {
    referee_.emplace(slo, warm_up_requests, requests_);
    while (requests_left_ > 0 && !referee_->hopeless()) {
      step();
      referee_->advance(records_, requests_left_ > 0 ? now_ - start : Duration::max());
    }
    return referee_->attainment();
  }

  [[nodiscard]] std::vector<Chunk> prompt_of(const Fingerprint& fingerprint) const override {
    std::vector<Chunk> chunks = chunks_of(fingerprint.head_hash);
    chunks.pop_back();
    return chunks;
  }
  [[nodiscard]] const Engine& engine(core::ReplicaId replica) const override { return sites_[replica].engine; }
  [[nodiscard]] Backlog backlog(core::ReplicaId replica) const override { return sites_[replica].backlog; }

 private:
  [[nodiscard]] std::unique_ptr<core::Policy> policy_for(std::uint32_t gateway) const {
    return scenario_.peer ? make_peer(*scenario_.peer, *this)
                          : core::make_policy(scenario_.policy, scenario_.seed + gateway);
  }

  core::Router& router_of(JobId request) { return gateways_[flights_[request].gateway]; }

  void step() {
    const auto first_poll = std::ranges::min_element(next_polls_);
    const Time poll_time = first_poll == next_polls_.end() ? never : *first_poll;
    const Time change_time = changes_.empty() ? never : changes_.begin()->first;
    const Time timeout = stranded_.empty() ? never : stranded_.begin()->first;
    const Time deadline = deadlines_.empty() ? never : deadlines_.front().first;
    const Time transfer = transfers_.empty() ? never : transfers_.begin()->first;
    const Time arrival = arrivals_.empty() ? never : arrivals_.top().time;
    skip_idle_probes(std::min(change_time, arrival));
    const Time exchange = gateways_.next_exchange(now_);
    const Time look = queued_.empty() ? never : std::max(next_look_, now_);
    now_ = std::min({poll_time, change_time, timeout, transfer, deadline, next_probe_, exchange, look, arrival});
    if (now_ == poll_time) {
      poll(static_cast<core::ReplicaId>(first_poll - next_polls_.begin()));
    } else if (now_ == change_time) {
      apply(changes_.extract(changes_.begin()).mapped());
    } else if (now_ == timeout) {
      flights_[stranded_.extract(stranded_.begin()).mapped()].end_attempt(core::Outcome::broken);
    } else if (now_ == transfer) {
      unpark(flights_[transfers_.extract(transfers_.begin()).mapped()].parked);
    } else if (now_ == deadline) {
      time_out(flights_[deadlines_.front().second]);
      deadlines_.pop();
    } else if (now_ == next_probe_) {
      for (core::ReplicaId replica = 0; replica < sites_.size(); ++replica) probe(replica);
      gateways_.meet(now_);
      next_probe_ += probe_interval;
    } else if (now_ == exchange) {
      gateways_.exchange(now_);
    } else if (now_ == look) {
      for (core::Router& router : gateways_) router.admit_waiting(now_);
      next_look_ = now_ + core::Router::look_interval;
    } else {
      send_next();
    }
    take_admissions();
    for (; !closed_.empty(); closed_.pop_back()) flights_[closed_.back()].task.reset();
    if (keep_warm_ && now_ >= next_warming_) warm(*keep_warm_);
  }

  void warm(KeepWarm& keep_warm) {
    next_warming_ = now_ + warming::Warmer::tick;
    for (auto& [replica, job] : keep_warm.plan(now_)) {
      ++records_.back().warming_requests;
      const JobEvent refusal{.kind = JobEvent::Kind::lost, .job = job.id};
      Site& site = sites_[replica];
      if (site.state != Site::State::up || !site.engine.submit(std::move(job), now_))
        keep_warm.read(refusal, false, now_);
      next_polls_[replica] = site.engine.next_poll();
    }
  }

  // A trace may have gaps of days.
  void skip_idle_probes(Time next_event) {
    if (in_flight_ == 0 && next_event != never) next_probe_ = std::max(next_probe_, next_event - 1min);
  }

  void add_replica(EngineSettings settings) {
    const auto replica = static_cast<core::ReplicaId>(sites_.size());
    const Role role = replica < scenario_.prefill_replicas ? Role::prefill : Role::decode;
    for (core::Router& router : gateways_) {
      router.add_replica(std::to_string(replica));
      if (scenario_.prefill_replicas > 0) router.set_role(replica, role, Handover::optional);
    }
    sites_.push_back({.engine = Engine(settings), .started = now_});
    next_polls_.push_back(never);
    probe(replica);
  }

  void probe(core::ReplicaId replica) {
    const bool down = sites_[replica].state == Site::State::down;
    const bool asleep = sites_[replica].state == Site::State::asleep;
    for (core::Router& router : gateways_) {
      router.observe(replica, down ? core::Probe::unreachable : core::Probe::passed, now_);
      if (scenario_.engine_metrics && !down) router.observe(replica, sites_[replica].report(), now_);
      if (scenario_.engine_metrics && router.fleet()[replica].health.asleep() != asleep) {
        router.observe_sleep(replica, asleep, now_);
      }
    }
    if (asleep) rescue_from(replica);
  }

  void rescue_from(core::ReplicaId sleeper) {
    std::vector<JobId> rescued;
    std::erase_if(stranded_, [&](const auto& entry) {
      const JobId request = entry.second;
      const auto ticket = flights_[request].ticket;
      const bool moves =
          records_[request].replica == sleeper && ticket && router_of(request).give_up_if_hung(*ticket, now_);
      if (moves) rescued.push_back(request);
      return moves;
    });
    for (const JobId request : rescued) flights_[request].end_attempt(core::Outcome::unreachable);
  }

  void apply(const Change& change) {
    Site& site = sites_.at(change.replica);
    switch (change.kind) {
      case Change::Kind::add: add_replica(site.engine.settings()); return;
      case Change::Kind::set_speed: site.engine.set_speed(change.speed, now_); break;
      case Change::Kind::restart: reset(change.replica, Site::State::up); break;
      case Change::Kind::crash: reset(change.replica, Site::State::down); break;
      case Change::Kind::hang: reset(change.replica, Site::State::hung); break;
      case Change::Kind::sleep: reset(change.replica, Site::State::asleep); break;
      case Change::Kind::sicken:
        site.sickness = change.sickness;
        if (site.state == Site::State::up) site.state = Site::State::sick;
        break;
      case Change::Kind::mend:
        if (site.state == Site::State::sick) site.state = Site::State::up;
        break;
    }
    poll(change.replica);
  }

  void reset(core::ReplicaId replica, Site::State state) {
    Site& site = sites_[replica];
    site.engine.restart(now_);
    site.state = state;
    if (site.parks_requests()) return;
    site.started = now_;
    std::multimap<Time, JobId> stranded;
    for (const auto& [time, request] : stranded_)
      stranded.emplace(records_[request].replica == replica ? now_ : time, request);
    stranded_ = std::move(stranded);
  }

  void schedule(std::uint32_t session, std::uint32_t turn) {
    const Session& script = workload_.sessions[session];
    if (turn >= script.turns.size()) return;
    const Duration delay = pacing_ ? pacing_->delay_of(script, turn) : script.turns[turn].delay;
    arrivals_.push({.time = now_ + delay, .session = session, .turn = turn});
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
    Flight& flight =
        flights_.emplace_back(*this, request, static_cast<std::uint32_t>(spreader_.below(gateways_.size())));
    flight.task.emplace(fly(flight)).start();
  }

  // A gateway has read the request by here.
  Task<> fly(Flight& flight) {
    ++in_flight_;
    flight.chunks = chunks_of(flight.id);
    flight.replica = direct_replica(records_[flight.id].session);
    const bool admitted = flight.replica || admit(flight);
    if (admitted) co_await core::run_attempts(flight);
    flight.chunks = std::vector<Chunk>();
    close(flight.id);
  }

  bool admit(Flight& flight) {
    const Fingerprint prompt = fingerprint(flight.id, flight.chunks);
    if (keep_warm_ && flight.gateway == 0) keep_warm_->note(prompt, flight.chunks, now_);
    const core::Admission admission = router_of(flight.id).submit(prompt, now_);
    flight.ticket = admission.ticket;
    flight.take(admission.grant);
    flight.is_held = admission.is_held;
    return !admission.refusal;
  }

  [[nodiscard]] std::optional<core::ReplicaId> direct_replica(std::uint32_t session) const {
    Random random(chain(scenario_.seed, session));
    if (random.uniform() >= scenario_.direct_share) return std::nullopt;
    const std::size_t all = scenario_.replicas.size();
    return random.below(scenario_.direct_replicas > 0 ? std::min<std::size_t>(scenario_.direct_replicas, all) : all);
  }

  [[nodiscard]] Fingerprint fingerprint(JobId request, const std::vector<Chunk>& chunks) const {
    Fingerprint fingerprint = fingerprint_of(chunks, scenario_.policy.prefix_length);
    fingerprint.stream = scenario_.stream;
    fingerprint.may_split = true;
    if (scenario_.session_hints) fingerprint.hint = chain(1, records_[request].session);
    // No peer has a use for this key, so it tells `prompt_of` which request is being placed.
    if (scenario_.peer) fingerprint.head_hash = request;
    return fingerprint;
  }

  [[nodiscard]] std::vector<Chunk> chunks_of(JobId request) const {
    return sim::chunks_of(workload_.sessions[records_[request].session], records_[request].turn);
  }

  void enqueue(Flight& flight) {
    queued_.emplace(std::pair(flight.gateway, *flight.ticket), flight.id);
    flight.gives_up_at = flight.is_held ? never : now_ + scenario_.limits.queue.timeout;
    if (!flight.is_held) deadlines_.emplace(flight.gives_up_at, flight.id);
  }

  void time_out(Flight& flight) {
    if (flight.gives_up_at != now_ || queued_.erase({flight.gateway, *flight.ticket}) == 0) return;
    router_of(flight.id).finish(*flight.ticket, core::Outcome::busy, {}, now_);
    unpark(flight.parked);
  }

  void take_admissions() {
    for (std::uint32_t gateway = 0; gateway < gateways_.size() && !queued_.empty(); ++gateway) {
      core::Router& router = gateways_[gateway];
      for (auto batch = router.take_admissions(); !batch.empty(); batch = router.take_admissions()) {
        for (const core::Admission& admission : batch) {
          Flight& flight = flights_[queued_.extract({gateway, admission.ticket}).mapped()];
          flight.take(admission.grant);
          flight.is_held = admission.is_held;
          if (admission.grant || admission.refusal) {
            unpark(flight.parked);
          } else {
            enqueue(flight);
          }
        }
      }
    }
  }

  // From a prefill replica, or from one that holds the prefix. Where that fails, its own replica computes the prompt.
  Task<> bring_kv(Flight& flight) {
    const std::vector<Chunk> chunks = chunks_of(flight.id);
    flight.prefill_cached_tokens.reset();
    if (flight.grant.is_split) co_await prefill_apart(flight, chunks);
    if (const auto source = flight.grant.pulls_from)
      flight.received_tokens = sites_[*source].engine.cache().cached_tokens(chunks);
    const Engine& receiver = sites_[*flight.replica].engine;
    const std::uint32_t held_tokens = std::min(receiver.cache().cached_tokens(chunks), flight.received_tokens);
    transfers_.emplace(
        now_ + from_seconds(receiver.settings().seconds_to_receive(flight.received_tokens - held_tokens)), flight.id);
    co_await Park(flight.parked);
  }

  Task<> prefill_apart(Flight& flight, const std::vector<Chunk>& chunks) {
    core::Router& router = router_of(flight.id);
    Fingerprint prompt = fingerprint(flight.id, chunks);
    prompt.is_prefill_leg = prompt.stream = true;
    const std::uint32_t tokens = records_[flight.id].prompt_tokens;
    const core::Admission leg = router.submit(prompt, now_);
    core::Outcome outcome = core::Outcome::unreachable;
    for (auto grant = leg.grant; grant; grant = router.retry(leg.ticket, outcome, now_)) {
      Site& site = sites_[grant->replica];
      Job job{.id = flight.id | prefill_leg_bit, .chunks = chunks, .prompt_tokens = tokens};
      job.chunks.back() = {.hash = chain(chunks.back().hash, 1), .tokens = 1};
      outcome = site.state == Site::State::sick ? core::Outcome::errored : core::Outcome::unreachable;
      if (site.state != Site::State::up || !site.engine.submit(std::move(job), now_)) continue;
      next_polls_[grant->replica] = site.engine.next_poll();
      co_await Park(flight.parked);
      outcome = flight.prefill_cached_tokens ? core::Outcome::served : core::Outcome::broken;
      if (outcome != core::Outcome::served) continue;
      router.first_token(leg.ticket, now_);
      router.note_handover(*flight.ticket, now_);
      flight.received_tokens = tokens;
      break;
    }
    const Usage usage{.prompt_tokens = tokens, .cached_tokens = flight.prefill_cached_tokens, .output_tokens = 1};
    router.finish(leg.ticket, outcome, outcome == core::Outcome::served && scenario_.reply_usage ? usage : Usage{},
                  now_);
  }

  void read_prefill(const JobEvent& event) {
    Flight& flight = flights_[event.job & ~prefill_leg_bit];
    if (event.kind == JobEvent::Kind::finished) flight.prefill_cached_tokens = event.cached_tokens;
    if (event.kind == JobEvent::Kind::finished || event.kind == JobEvent::Kind::lost) unpark(flight.parked);
  }

  // The outcome, if it is known at once.
  std::optional<core::Outcome> dispatch(Flight& flight) {
    const JobId request = flight.id;
    const core::ReplicaId replica = *flight.replica;
    std::vector<Chunk> chunks = flight.chunks.empty() ? chunks_of(request) : std::exchange(flight.chunks, {});
    Record& record = records_[request];
    record.replica = replica;
    Site& site = sites_[replica];
    if (scenario_.peer && flights_[request].ticket) {
      const std::uint32_t cached = std::min(site.engine.cache().cached_tokens(chunks), record.prompt_tokens - 1);
      set_charge(request, {.prefill_tokens = record.prompt_tokens - cached, .prompt_tokens = record.prompt_tokens});
    }
    Job job{.id = request,
            .chunks = std::move(chunks),
            .prompt_tokens = record.prompt_tokens,
            .output_tokens = record.output_tokens,
            .received_tokens = std::exchange(flight.received_tokens, 0)};
    if (site.state == Site::State::down) return core::Outcome::unreachable;
    if (site.state == Site::State::sick) {
      if (site.sickness.after_a_token) first_token(request, 0);
      return core::outcome_of(site.sickness.reply);
    }
    if (site.parks_requests()) {
      lose(request);
    } else if (!site.engine.submit(std::move(job), now_)) {
      return core::outcome_of({.status = 400});
    }
    next_polls_[replica] = site.engine.next_poll();
    return std::nullopt;
  }

  void set_charge(JobId request, Backlog charge) {
    Backlog& backlog = sites_[*records_[request].replica].backlog;
    const Backlog before = std::exchange(flights_[request].charge, charge);
    backlog.prefill_tokens += charge.prefill_tokens - before.prefill_tokens;
    backlog.prompt_tokens += charge.prompt_tokens - before.prompt_tokens;
  }

  void poll(core::ReplicaId replica) {
    while (const auto event = sites_[replica].engine.poll(now_)) {
      if (keep_warm_ && KeepWarm::owns(event->job)) {
        records_.back().warming_tokens += keep_warm_->read(*event, scenario_.reply_usage, now_);
        continue;
      }
      if ((event->job & prefill_leg_bit) != 0) {
        read_prefill(*event);
        continue;
      }
      switch (event->kind) {
        case JobEvent::Kind::first_token: first_token(event->job, event->cached_tokens); break;
        case JobEvent::Kind::finished: flights_[event->job].end_attempt(core::Outcome::served); break;
        case JobEvent::Kind::preempted:
        case JobEvent::Kind::resumed: break;
        case JobEvent::Kind::lost: lose(event->job); break;
      }
    }
    next_polls_[replica] = sites_[replica].engine.next_poll();
  }

  void first_token(JobId request, std::uint32_t cached_tokens) {
    Record& record = records_[request];
    // A plain reply that is retried keeps its first start, so that the loss shows in its time per token.
    if (!record.cached_tokens) record.first_token = now_ - start;
    const Flight& flight = flights_[request];
    record.cached_tokens = flight.prefill_cached_tokens.value_or(cached_tokens);
    record.was_split = flight.prefill_cached_tokens.has_value();
    set_charge(request, {.prompt_tokens = flight.charge.prompt_tokens});
    if (flight.ticket && scenario_.stream) router_of(request).first_token(*flight.ticket, now_);
  }

  void lose(JobId request) {
    if (sites_[*records_[request].replica].parks_requests()) {
      stranded_.emplace(now_ + scenario_.silence_timeout, request);
    } else {
      flights_[request].end_attempt(core::Outcome::broken);
    }
  }

  void finish(JobId request, core::Outcome outcome) {
    Record& record = records_[request];
    record.succeeded = outcome == core::Outcome::served;
    const Usage usage{.prompt_tokens = record.prompt_tokens,
                      .cached_tokens = record.cached_tokens,
                      .output_tokens = record.output_tokens};
    if (const auto ticket = flights_[request].ticket)
      router_of(request).finish(*ticket, outcome, record.succeeded && scenario_.reply_usage ? usage : Usage{}, now_);
  }

  void close(JobId request) {
    Record& record = records_[request];
    record.finished = now_ - start;
    --in_flight_;
    closed_.push_back(request);
    if (request < requests_) --requests_left_;
    if (referee_) referee_->note_end(request, record);
    if (workload_.loop == Loop::closed) schedule(record.session, record.turn + 1);
    const bool ends_session = record.turn + 1 == workload_.sessions[record.session].turns.size();
    if (ends_session && next_session_ < workload_.sessions.size()) schedule(next_session_++, 0);
  }

  const Workload& workload_;
  std::optional<Pacing> pacing_;
  const Scenario& scenario_;
  Gateways gateways_;
  Random spreader_{chain(scenario_.seed, 1)};
  std::optional<Referee> referee_;
  std::optional<KeepWarm> keep_warm_;
  Time next_warming_ = start;

  Time now_ = start;
  Time next_look_ = start;
  Time next_probe_ = start + probe_interval;
  std::multimap<Time, Change> changes_;
  std::multimap<Time, JobId> stranded_;           // on hung replicas, by when the gateway gives up
  std::multimap<Time, JobId> transfers_;          // of KV, by when they end
  std::queue<std::pair<Time, JobId>> deadlines_;  // of requests that have been queued
  std::priority_queue<Arrival, std::vector<Arrival>, std::greater<>> arrivals_;

  // By replica.
  std::vector<Site> sites_;
  std::vector<Time> next_polls_;

  // By request.
  std::vector<Record> records_;
  std::deque<Flight> flights_;
  std::vector<JobId> closed_;  // whose tasks are yet to be freed

  std::map<std::pair<std::uint32_t, core::Ticket>, JobId> queued_;  // by gateway and ticket
  std::uint32_t next_session_ = 0;
  std::size_t requests_;
  std::size_t requests_left_;
  std::size_t in_flight_ = 0;
};

}  // namespace

std::vector<Record> simulate(const Workload& workload, const Scenario& scenario) {
  return World(workload, std::nullopt, count_requests(workload), scenario).run();
}

std::vector<Record> simulate(const Traffic& traffic, double requests_per_second, const Scenario& scenario) {
  return World(traffic.workload, pacing_of(traffic, requests_per_second), traffic.requests, scenario).run();
}

double attainment(const Traffic& traffic, double requests_per_second, const Scenario& scenario, const Slo& slo) {
  return World(traffic.workload, pacing_of(traffic, requests_per_second), traffic.requests, scenario)
      .run_judged(slo, traffic.warm_up_requests);
}

}  // namespace warmroute::sim
