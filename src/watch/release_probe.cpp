#include "watch/release_probe.hpp"

#include <utility>

namespace warmroute::watch {

net::Task<> ReleaseProbe::complete(Prober& prober, std::span<wire::ModelEntry> models) {
  const wire::Engine engine = models.empty() ? wire::Engine::unknown : models.front().build.engine;
  if (engine != build_.engine) *this = {};
  build_.engine = engine;
  if (engine != wire::Engine::vllm && engine != wire::Engine::sglang) co_return;
  if (std::exchange(lost_connections_, prober.lost_connections()) != prober.lost_connections()) answered_ = false;
  if (!answered_) {
    // The query tells this call from a client's in the engine's log.
    const std::string_view target = engine == wire::Engine::vllm ? "/version?probe" : "/server_info?probe";
    auto answer = co_await prober.get(target);
    const bool is_old_sglang = engine == wire::Engine::sglang && answer && answer->status == 404;
    if (is_old_sglang) answer = co_await prober.get("/get_server_info?probe");
    answered_ = answer && answer->status < 500;
    if (answered_) build_.release = wire::read_release(answer->body);
  }
  for (wire::ModelEntry& model : models) model.build = build_;
}

}  // namespace warmroute::watch
