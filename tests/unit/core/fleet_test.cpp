#include "core/fleet/fleet.hpp"

#include <gtest/gtest.h>

#include <set>

#include "base/random.hpp"

namespace warmroute::core {
namespace {

void change_at_random(Fleet& fleet, Random& random) {
  const auto id = static_cast<ReplicaId>(random.below(fleet.size()));
  const auto name = [&random] { return std::string(1, static_cast<char>('a' + random.below(5))); };
  if (fleet[id].membership == Replica::Membership::removed || random.below(20) == 0) {
    fleet.add(std::to_string(random.next()));
  } else if (random.below(2) == 0) {
    fleet.set_models(id, {name(), name()}, {name()});
  } else {
    fleet.set_membership(id, static_cast<Replica::Membership>(random.below(3)));
    fleet.set_speculative(id, random.below(4) == 0);
  }
}

TEST(Fleet, GroupsFollowEveryChange) {
  Random random(1);
  Fleet fleet;
  fleet.set_models(fleet.add("first"), {"a", "b", "c", "d", "e"}, {});
  for (int step = 0; step < 500; ++step) {
    change_at_random(fleet, random);
    std::vector<ReplicaId> serving;
    std::set<std::string> models;
    bool any_speculative = false;
    for (ReplicaId id = 0; id < fleet.size(); ++id) {
      const Replica& replica = fleet[id];
      if (replica.membership != Replica::Membership::removed)
        models.insert(replica.models.begin(), replica.models.end());
      if (replica.membership != Replica::Membership::active) continue;
      any_speculative = any_speculative || replica.speculative;
      if (std::ranges::count(replica.names, "c") > 0) serving.push_back(id);
    }
    ASSERT_TRUE(std::ranges::equal(fleet.serving("c"), serving)) << step;
    ASSERT_EQ(fleet.model_count(), models.size());
    ASSERT_EQ(fleet.any_speculative(), any_speculative);
  }
}

}  // namespace
}  // namespace warmroute::core
