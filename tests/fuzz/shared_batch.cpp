#include "core/router.hpp"
#include "target.hpp"
#include "watch/sharing/batch_format.hpp"

using namespace warmroute;

void fuzz(std::string_view input) {
  std::ignore = watch::decode_owners(input);
  const Time now{1h};
  auto batch = watch::decode_update(input, now);
  if (!batch) return;
  require(watch::decode_update(watch::encode_update(*batch, now), now).has_value());

  core::Router router(core::make_policy({}, /*seed=*/1));
  const core::Replica& replica = router.fleet()[router.add_replica("a")];
  for (auto& event : batch->update.events) {
    if (auto* placed = std::get_if<core::PeerUpdate::Placed>(&event.what)) placed->replica = replica.key;
  }
  router.sharing().start(~batch->update.gateway, now);
  router.hear(batch->update, now);
  router.sharing().stop(now);
  require(replica.load.in_flight() == 0);
}
