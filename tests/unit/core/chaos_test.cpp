// The Router under crashes, hangs, gray failures, bad requests, restarts, cancels and reloads, driven as the proxy
// drives it. For a million requests: core_test --gtest_filter='Chaos.*' --gtest_shuffle --gtest_repeat=50

#include <gtest/gtest.h>

#include <map>
#include <set>

#include "base/random.hpp"
#include "prompts.hpp"

namespace warmroute::core {
namespace {

class Storm {
 public:
  explicit Storm(std::uint64_t seed) : random_(seed) {
    for (ReplicaId id = 0; id < 4; ++id) engines[id] = Engine::working;
  }

  enum class Engine : std::uint8_t { working, crashed, hung, asleep, busy, locked, erring, empty, breaking };

  // A tenth of a second, in which two requests arrive if `sending`.
  void step(bool sending, bool faults) {
    bench.now += 100ms;
    for (int count = 0; sending && count < 2; ++count) {
      const auto admission = bench.start(prompt_of({{random_.below(40), 256}, {random_.next(), 64}}));
      ++sent;
      if (faults && random_.below(20) == 0) bad_.insert(admission.ticket);
      open[admission.ticket] = std::nullopt;
      admit(admission);
    }
    if (faults && random_.below(40) == 0) disturb();
    if (++steps_ % 20 == 0) probe();
    bench.router.admit_waiting(bench.now);
    take_admissions();
    if (steps_ % 600 == 0) give_up_waiting();
    for (const auto& entry : std::map(open)) {
      if (open.contains(entry.first)) advance(entry.first, open[entry.first], faults);
      take_admissions();
    }
  }

  Bench bench{4};
  std::map<ReplicaId, Engine> engines;              // the members
  std::map<Ticket, std::optional<ReplicaId>> open;  // without a replica while waiting
  std::set<ReplicaId> serving;
  std::uint64_t sent = 0;
  std::uint64_t served = 0;
  std::uint64_t failed = 0;

 private:
  void take_admissions() {
    for (const Admission& admission : bench.router.take_admissions()) admit(admission);
  }

  void give_up_waiting() {
    const auto oldest = std::ranges::find_if(open, [](const auto& entry) { return !entry.second; });
    if (oldest == open.end()) return;
    bench.router.finish(oldest->first, Outcome::busy, {}, bench.now);
    open.erase(oldest);
    ++failed;
    take_admissions();
  }

  void admit(const Admission& admission) {
    ASSERT_TRUE(open.contains(admission.ticket) && !open[admission.ticket]) << "only a waiting ticket is admitted";
    if (admission.grant) open[admission.ticket] = admission.grant->replica;
    if (admission.refusal) failed += open.erase(admission.ticket);
  }

  void end(Ticket ticket, Outcome outcome) {
    bench.router.finish(ticket, outcome, {}, bench.now);
    (outcome == Outcome::served ? served : failed) += open.erase(ticket);
  }

  void fail_over(Ticket ticket, Outcome outcome) {
    if (const auto grant = bench.router.retry(ticket, outcome, bench.now)) {
      open[ticket] = grant->replica;
    } else if (bench.router.requeue(ticket, outcome, bench.now)) {
      open[ticket] = std::nullopt;
    } else {
      end(ticket, outcome);
    }
  }

  static Evidence reply_of(Engine engine) {
    if (engine == Engine::busy) return {.status = 503};
    if (engine == Engine::locked) return {.status = 401};
    return engine == Engine::empty ? Evidence{.blank = true} : Evidence{.error_status = 500};
  }

  void advance(Ticket ticket, std::optional<ReplicaId> replica, bool cancels) {
    if (cancels && random_.below(200) == 0) return end(ticket, Outcome::cancelled);
    if (!replica) return;
    const Engine engine = engines.contains(*replica) ? engines[*replica] : Engine::working;
    if (engine == Engine::crashed) return fail_over(ticket, ticket % 2 == 0 ? Outcome::broken : Outcome::unreachable);
    if (engine == Engine::hung || engine == Engine::asleep) {
      if (bench.router.give_up_if_hung(ticket, bench.now)) fail_over(ticket, Outcome::unreachable);
    } else if (engine == Engine::breaking) {
      bench.router.first_token(ticket, bench.now);
      end(ticket, outcome_of({.error_status = 500}));
    } else if (engine != Engine::working) {
      fail_over(ticket, outcome_of(reply_of(engine)));
    } else if (bad_.contains(ticket)) {
      fail_over(ticket, outcome_of({.status = 400}));
    } else if (random_.below(5) == 0) {
      serving.insert(*replica);
      bench.router.first_token(ticket, bench.now);
      end(ticket, Outcome::served);
    }
  }

  void disturb() {
    const auto victim = std::next(engines.begin(), static_cast<std::ptrdiff_t>(random_.below(engines.size())));
    constexpr std::uint64_t states = static_cast<std::uint64_t>(Engine::breaking) + 1;
    const auto kind = random_.below((2 * states) + 4);
    if (kind < 2 * states) {
      victim->second = kind < states ? static_cast<Engine>(kind) : Engine::working;
    } else if (kind % 2 == 0) {
      bench.router.set_membership(victim->first, Replica::Membership::removed);
      engines.erase(victim);
      engines[bench.add()] = Engine::working;
    } else {
      bench.router.set_policy(make_policy({.kind = static_cast<PolicyKind>(random_.below(policy_names.size()))}, 1));
      bench.router.set_limits({.in_flight_max = 8 * static_cast<std::uint32_t>(random_.below(2))});
    }
  }

  void probe() {
    for (const auto& [replica, engine] : engines) {
      const Probe if_it_listens = engine == Engine::hung ? Probe::failed : Probe::passed;
      bench.router.observe(replica, engine == Engine::crashed ? Probe::unreachable : if_it_listens, bench.now);
      bench.router.observe_sleep(replica, engine == Engine::asleep, bench.now);
    }
  }

  Random random_;
  std::set<Ticket> bad_;  // every replica refuses these
  std::uint64_t steps_ = 0;
};

std::uint64_t seed() {
  return GTEST_FLAG_GET(shuffle) ? static_cast<std::uint64_t>(testing::UnitTest::GetInstance()->random_seed()) : 1;
}

TEST(Chaos, OneSickReplicaLosesNothingThatAnotherCouldServe) {
  using Engine = Storm::Engine;
  for (const Engine sickness : {Engine::crashed, Engine::hung, Engine::asleep, Engine::busy, Engine::locked,
                                Engine::erring, Engine::empty, Engine::breaking}) {
    Storm storm(seed());
    for (int step = 0; step < 600; ++step) {
      if (step == 50) storm.engines[seed() % 4] = sickness;
      storm.step(/*sending=*/step < 250, /*faults=*/false);
    }
    // A stream that has begun cannot move: it loses those that it had, and then those that show it to be sick.
    EXPECT_LE(storm.failed, sickness == Engine::breaking ? 16 : 0) << static_cast<int>(sickness);
    EXPECT_EQ(storm.served + storm.failed, storm.sent) << static_cast<int>(sickness);
  }
}

TEST(Chaos, EachRequestEndsOnceAndTheFleetRecovers) {
  Storm storm(seed());
  const Router& router = storm.bench.router;
  for (int step = 0; step < 9000; ++step) {
    storm.step(/*sending=*/true, /*faults=*/true);
    ASSERT_EQ(router.in_flight() + router.waiting(), storm.open.size()) << step;
  }
  EXPECT_GT(storm.failed, 0);

  for (auto& member : storm.engines) member.second = Storm::Engine::working;
  for (int step = 0; step < 1000; ++step) storm.step(/*sending=*/true, /*faults=*/false);
  const auto failed_before = storm.failed;
  storm.serving.clear();
  // With every prefix warm elsewhere, auto would have no reason to show that a replica is back.
  storm.bench.router.set_policy(make_policy({.kind = PolicyKind::round_robin}, 1));
  for (int step = 0; step < 600; ++step) storm.step(/*sending=*/step < 300, /*faults=*/false);
  EXPECT_EQ(storm.failed, failed_before);
  EXPECT_EQ(storm.serving.size(), storm.engines.size());

  EXPECT_EQ(storm.served + storm.failed, storm.sent);
  EXPECT_EQ(router.in_flight() + router.waiting(), 0);
  for (ReplicaId id = 0; id < router.fleet().size(); ++id) {
    EXPECT_EQ(router.fleet()[id].load.in_flight() + router.index().cache(id).pinned_bytes(), 0);
  }
}

}  // namespace
}  // namespace warmroute::core
