#include "watch/health_probe.hpp"

#include <utility>

namespace warmroute::watch {
namespace {

constexpr Duration trial_patience = 25s;  // SGLang gives up after 20

}  // namespace

Task<Prober::Answer> HealthProbe::ask(Prober& prober, const engines::Kind& kind, bool stalled) {
  const bool reconnected = std::exchange(lost_connections_, prober.lost_connections()) != prober.lost_connections();
  if (std::exchange(kind_, &kind) != &kind || reconnected) missing_paths_ = 0;
  // An engine that has failed a trial, whoever asked for it, stays unready until it passes one.
  const bool stale = (std::exchange(was_stalled_, stalled) && stalled) || was_unready_;
  if (stale && !kind.trial_path.empty()) {
    path_ = kind.trial_path;
    auto trial = co_await prober.get(path_, trial_patience);
    if (!trial || trial->status >= 500) co_return trial;
  }
  for (;; ++missing_paths_) {
    path_ = kind.health_paths[missing_paths_];
    auto answer = co_await prober.get(path_);
    was_unready_ = answer && answer->status == 503;
    const bool tells = !lacks_route(answer) && !is_denied(answer);
    if (tells || missing_paths_ + 1 == kind.health_paths.size()) co_return answer;
  }
}

}  // namespace warmroute::watch
