#pragma once

#include <cstdint>

#include "lab/sim/kv_cache.hpp"

namespace warmroute::sim {

using JobId = std::uint64_t;

// Follows an engine's cache and may add a slower tier to it, as a KV connector does.
class EngineAttachment : public EvictionListener {
 public:
  // The job's leading tokens that can be loaded instead of computed.
  [[nodiscard]] virtual std::uint32_t loadable_tokens(JobId job) const = 0;
  // The job's tokens from `begin` up to `end` have entered the engine's cache.
  virtual void stored(JobId job, std::uint32_t begin, std::uint32_t end) = 0;
  // The job has stopped decoding, with KV for its first `computed_tokens`.
  virtual void stopped(JobId job, std::uint32_t computed_tokens) = 0;
  // Follows every change to the cache, at the end of the step that made it.
  virtual void step_ended() = 0;
};

}  // namespace warmroute::sim
