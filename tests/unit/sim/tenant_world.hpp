#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "base/random.hpp"
#include "core/router.hpp"
#include "lab/sim/engine.hpp"
#include "lab/sim/site.hpp"
#include "lab/sim/workload.hpp"

namespace warmroute::sim {

// One tenant's users, who each hold one conversation after another.
struct Team {
  core::Share share;
  std::uint32_t users = 100;
  std::uint32_t system_tokens = 2000;
  std::uint32_t input_tokens = 600;  // the mean, as with the output
  std::uint32_t output_tokens = 60;
  std::uint32_t turns = 5;
  Duration thinking{};
  bool stream = true;
  Duration from{};
};

struct TeamResult {
  core::Tokens tokens;
  std::vector<double> first_token_seconds;
  std::uint32_t refused = 0;

  [[nodiscard]] double p99() const {
    auto sorted = first_token_seconds;
    std::ranges::sort(sorted);
    return sorted.at(sorted.size() * 99 / 100);
  }
};

// The Router before modelled engines, in steps of virtual time.
class TenantWorld {
 public:
  TenantWorld(std::vector<Team> teams, bool fair, EngineSettings engine = {}, std::uint64_t seed = 1)
      : router(core::make_policy({}, seed)), teams_(std::move(teams)), random_(seed) {
    core::RouterLimits limits;
    for (std::uint32_t team = 0; team < teams_.size(); ++team) {
      if (fair) limits.tenants.push_back(teams_[team].share);
      for (std::uint32_t user = 0; user < teams_[team].users; ++user) {
        due_.emplace(now + teams_[team].from + from_seconds(5 * random_.uniform()), users_.size());
        users_.push_back({.team = team});
      }
    }
    router.set_limits(limits);
    for (int replica = 0; replica < 4; ++replica) {
      router.add_replica(std::to_string(replica));
      sites_.push_back({.engine = Engine(engine), .started = now});
    }
  }

  // By team, of the requests that end in this time.
  std::vector<TeamResult> run(Duration duration) {
    results_.assign(teams_.size(), {});
    for (const Time end = now + duration; now < end; now += 5ms) {
      for (core::ReplicaId replica = 0; replica < sites_.size(); ++replica) poll(replica);
      while (!due_.empty() && due_.begin()->first <= now) send(due_.extract(due_.begin()).mapped());
      if (now.time_since_epoch() % 50ms == 0s) router.admit_waiting(now);
      for (const auto& admission : router.take_admissions())
        admit(queued_.extract(admission.ticket).mapped(), admission);
    }
    return results_;
  }

  core::Router router;
  Time now{1h};

 private:
  struct User {
    std::uint32_t team = 0;
    Session session;
    core::Ticket ticket = 0;
    Time sent_at;
  };

  Segment segment(std::uint32_t mean) {
    return {++segments_, static_cast<std::uint32_t>(1 + (mean / 2) + random_.below(mean))};
  }

  void send(std::size_t id) {
    User& user = users_[id];
    const Team& team = teams_[user.team];
    if (user.session.turns.empty() || random_.below(team.turns) == 0) {
      user.session = {.preamble = {{(user.team * 100) + random_.below(8), team.system_tokens}}};
    }
    user.session.turns.push_back({.input = segment(team.input_tokens), .output = segment(team.output_tokens)});
    Fingerprint prompt = fingerprint_of(chunks_of(user.session, user.session.turns.size() - 1), 0);
    prompt.tenant = team.share.tenant;
    prompt.stream = team.stream;
    user.sent_at = now;
    admit(id, router.submit(prompt, now));
  }

  void admit(std::size_t id, const core::Admission& admission) {
    User& user = users_[id];
    user.ticket = admission.ticket;
    const std::size_t turn = user.session.turns.size() - 1;
    if (admission.grant) {
      std::ignore =
          sites_[admission.grant->replica].engine.submit({.id = id,
                                                          .chunks = chunks_of(user.session, turn),
                                                          .prompt_tokens = prompt_tokens_of(user.session, turn),
                                                          .output_tokens = user.session.turns[turn].output.tokens},
                                                         now);
    } else if (admission.refusal) {
      ++results_[user.team].refused;
      user.session = {};
      due_.emplace(now + 1s, id);
    } else {
      queued_.emplace(admission.ticket, id);
    }
  }

  void poll(core::ReplicaId replica) {
    while (const auto event = sites_[replica].engine.poll(now)) {
      const User& user = users_[event->job];
      TeamResult& result = results_[user.team];
      if (event->kind == JobEvent::Kind::first_token) {
        result.first_token_seconds.push_back(to_seconds(now - user.sent_at));
        if (teams_[user.team].stream) router.first_token(user.ticket, now);
        continue;
      }
      if (event->kind != JobEvent::Kind::finished) continue;
      const std::uint32_t prompt = prompt_tokens_of(user.session, user.session.turns.size() - 1);
      const std::uint32_t output = user.session.turns.back().output.tokens;
      result.tokens.uncached += prompt - event->cached_tokens;
      result.tokens.cached += event->cached_tokens;
      result.tokens.output += output;
      router.finish(user.ticket, core::Outcome::served,
                    {.prompt_tokens = prompt, .cached_tokens = event->cached_tokens, .output_tokens = output}, now);
      due_.emplace(now + from_seconds(2 * random_.uniform() * to_seconds(teams_[user.team].thinking)), event->job);
    }
    if (now.time_since_epoch() % 2s != 0s) return;
    router.observe(replica, core::Probe::passed, now);
    router.observe(replica, sites_[replica].report(), now);
  }

  std::vector<Team> teams_;
  Random random_;
  std::vector<Site> sites_;
  std::vector<User> users_;
  std::multimap<Time, std::size_t> due_;
  std::map<core::Ticket, std::size_t> queued_;
  std::vector<TeamResult> results_;
  std::uint64_t segments_ = 1'000'000;
};

}  // namespace warmroute::sim
