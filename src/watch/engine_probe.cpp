#include "watch/engine_probe.hpp"

#include <utility>

#include "engines/answers.hpp"

namespace warmroute::watch {

Task<> EngineProbe::identify(Prober& prober, std::span<const wire::ModelEntry> models) {
  const std::string owner = models.empty() ? std::string() : models.front().owner;
  const engines::Kind& named = engines::kind_owning(owner);
  if (owner != owner_) *this = {};
  owner_ = owner;
  if (std::exchange(lost_connections_, prober.lost_connections()) != prober.lost_connections()) answered_ = false;
  if (answered_ || models.empty()) co_return;
  if (&named != &engines::unknown) {
    identity_.build.kind = &named;
    answered_ = co_await ask_as(named, prober);
    co_return;
  }
  answered_ = true;
  for (const engines::Kind* kind : engines::kinds()) {
    if (!kind->owner.empty()) continue;
    const bool answered = co_await ask_as(*kind, prober);
    answered_ = answered_ && answered;
    identity_.build.kind = identity_.build.release == engines::Release() ? &engines::unknown : kind;
    if (identity_.build.kind == kind) co_return;
  }
}

// False if it should be asked again.
Task<bool> EngineProbe::ask_as(const engines::Kind& kind, Prober& prober) {
  for (const std::string_view path : kind.release_paths) {
    const std::string target = std::string(path) + "?probe";  // tells it from a client's call in the engine's log
    const auto answer = co_await prober.get(target);
    if (!answer || answer->status >= 500) co_return false;
    identity_.build.release = engines::read_release(answer->body);
    if (kind.read_settings != nullptr) identity_.settings = kind.read_settings(answer->body);
    if (answer->status != 404) break;
  }
  co_return true;
}

}  // namespace warmroute::watch
