#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "core/policy/policy.hpp"
#include "lab/sim/engine.hpp"

namespace warmroute::sim {

// Other routers' published formulas, re-implemented for comparison. All but `sglang` see inside the engines at no
// delay, which no gateway can.
enum class Peer : std::uint8_t { sglang, llm_d, llm_d_optimised, dynamo, dynamo_tuned, lmetric };

inline constexpr std::array<std::string_view, 6> peer_names{"sglang", "llm-d",        "llm-d-optimised",
                                                            "dynamo", "dynamo-tuned", "lmetric"};

// What the gateway has sent to one replica and not yet seen the end of.
struct Backlog {
  std::uint64_t prefill_tokens = 0;  // uncached when sent, of requests with no first token yet
  std::uint64_t prompt_tokens = 0;
};

// The truth, which only a simulator has.
class Oracle {
 public:
  Oracle() = default;
  Oracle(const Oracle&) = delete;
  Oracle& operator=(const Oracle&) = delete;
  virtual ~Oracle() = default;

  [[nodiscard]] virtual std::vector<Chunk> prompt_of(const Fingerprint& fingerprint) const = 0;
  [[nodiscard]] virtual const Engine& engine(core::ReplicaId replica) const = 0;
  [[nodiscard]] virtual Backlog backlog(core::ReplicaId replica) const = 0;
};

// `oracle` must outlive the policy.
std::unique_ptr<core::Policy> make_peer(Peer peer, const Oracle& oracle);

}  // namespace warmroute::sim
