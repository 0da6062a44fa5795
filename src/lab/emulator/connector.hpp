#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>

#include "lab/emulator/kv_events.hpp"
#include "lab/emulator/publisher.hpp"
#include "lab/emulator/sequence.hpp"
#include "lab/emulator/settings.hpp"
#include "lab/sim/engine_attachment.hpp"

namespace warmroute::emulator {

// What a replica may have around its GPU cache: a CPU tier, and KV events about both.
class Connector final : public sim::EngineAttachment {
 public:
  // `publisher` may be null.
  Connector(const Settings& settings, std::shared_ptr<Publisher> publisher);

  // A job must be known here for as long as the engine has it.
  void add(sim::JobId job, Sequence sequence);
  void forget(sim::JobId job) { sequences_.erase(job); }
  // Empties the CPU tier too. As with vLLM, the event leaves only with the next step.
  void cleared();

  [[nodiscard]] std::uint32_t loadable_tokens(sim::JobId job) const override;
  void stored(sim::JobId job, std::uint32_t begin, std::uint32_t end) override;
  void evicted(Hash page) override;
  void stopped(sim::JobId job, std::uint32_t computed_tokens) override;
  void step_ended() override;

 private:
  struct CpuEvictions final : sim::EvictionListener {
    explicit CpuEvictions(EventBatch& events) : batch(&events) {}
    void evicted(Hash page) override;

    EventBatch* batch;
  };

  std::uint32_t page_tokens_;
  std::uint64_t cpu_pages_;
  std::shared_ptr<Publisher> publisher_;
  EventBatch batch_;
  CpuEvictions cpu_evictions_{batch_};
  std::optional<sim::KvCache> cpu_;
  std::unordered_map<sim::JobId, Sequence> sequences_;
};

}  // namespace warmroute::emulator
