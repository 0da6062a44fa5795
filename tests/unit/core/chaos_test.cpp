// The Router under crashes, hangs, restarts, cancels and reloads, driven as the proxy drives it.
// For a million requests: core_test --gtest_filter='Chaos.*' --gtest_shuffle --gtest_repeat=50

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

  enum class Engine : std::uint8_t { working, crashed, hung };

  // A tenth of a second, in which two requests arrive if `sending`.
  void step(bool sending, bool faults) {
    bench.now += 100ms;
    for (int count = 0; sending && count < 2; ++count) {
      const auto admission = bench.start(prompt_of({{random_.below(40), 256}, {random_.next(), 64}}));
      ++sent;
      open[admission.ticket] = std::nullopt;
      admit(admission);
    }
    if (faults && random_.below(40) == 0) disturb();
    if (++steps_ % 20 == 0) probe();
    bench.router.tick(bench.now);
    take_admissions();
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

  void advance(Ticket ticket, std::optional<ReplicaId> replica, bool cancels) {
    if (cancels && random_.below(200) == 0) return end(ticket, Outcome::cancelled);
    if (!replica) return;
    const Engine engine = engines.contains(*replica) ? engines[*replica] : Engine::working;
    if (engine == Engine::crashed) return fail_over(ticket, ticket % 2 == 0 ? Outcome::broken : Outcome::unreachable);
    if (engine == Engine::hung) {
      if (bench.router.give_up_if_hung(ticket, bench.now)) fail_over(ticket, Outcome::unreachable);
    } else if (random_.below(5) == 0) {
      serving.insert(*replica);
      bench.router.first_token(ticket, bench.now);
      end(ticket, Outcome::served);
    }
  }

  void disturb() {
    const auto victim = std::next(engines.begin(), static_cast<std::ptrdiff_t>(random_.below(engines.size())));
    const auto kind = random_.below(8);
    if (kind < 6) {
      victim->second = kind < 3 ? static_cast<Engine>(kind) : Engine::working;
    } else if (kind == 6) {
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
      const Probe failure = engine == Engine::hung ? Probe::failed : Probe::unreachable;
      bench.router.observe(replica, engine == Engine::working ? Probe::passed : failure, bench.now);
    }
  }

  Random random_;
  std::uint64_t steps_ = 0;
};

TEST(Chaos, EachRequestEndsOnceAndTheFleetRecovers) {
  const bool shuffled = GTEST_FLAG_GET(shuffle);
  Storm storm(shuffled ? static_cast<std::uint64_t>(testing::UnitTest::GetInstance()->random_seed()) : 1);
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
