#include <endian.h>

#include "app/state_format.hpp"
#include "core/router.hpp"
#include "target.hpp"

using namespace warmroute;

namespace {

// With a true checksum, which no fuzzer would guess.
std::string state_file_around(std::string_view content) {
  const Hash checksum = htole64(hash_bytes(content));
  std::string file = "warmroute state 1\n";
  file.append(reinterpret_cast<const char*>(&checksum), sizeof checksum);
  return file.append(content);
}

void restore_and_route(core::SavedIndex estimates) {
  core::Router router(core::make_policy({}, /*seed=*/1));
  for (std::size_t id = 0; id < std::min<std::size_t>(estimates.caches.size(), 3); ++id) {
    estimates.caches[id].replica_key = router.fleet()[router.add_replica(std::to_string(id))].key;
  }
  router.import_index(estimates, Time());
  const auto admission = router.submit({.blocks = {{.hash = 1, .end_bytes = 100}}, .size_bytes = 100}, Time());
  router.finish(admission.ticket, core::Outcome::served, {.prompt_tokens = 25, .cached_tokens = 0}, Time() + 1s);
  require(router.in_flight() == 0);
}

}  // namespace

void fuzz(std::string_view input) {
  std::ignore = app::decode_state(input);
  const auto pools = app::decode_state(state_file_around(input));
  if (!pools) return;
  require(static_cast<bool>(app::decode_state(app::encode_state(*pools))));
  for (const auto& estimates : *pools) restore_and_route(estimates);
}
