#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/role.hpp"

namespace warmroute {

// What an engine says of itself when probed. A missing value is unknown, never zero.
struct EngineReport {
  std::optional<std::uint64_t> cache_tokens;  // the size of the KV cache, over all ranks or slots
  std::optional<std::uint32_t> page_tokens;   // the cache is reused in steps of this many tokens
  std::optional<std::uint32_t> slots;         // llama.cpp serves this many requests at once
  std::optional<bool> prefix_caching;
  std::optional<bool> asleep;
  std::optional<std::uint32_t> running;  // requests
  std::optional<std::uint32_t> waiting;
  std::optional<double> kv_usage;  // from 0 to 1; counts live requests only, so a full but idle cache reads 0
  std::optional<std::uint64_t> prompt_tokens_total;  // cached ones included
  std::optional<std::uint64_t> cached_tokens_total;
  std::optional<std::uint64_t> requests_total;  // that those tokens are of
  std::optional<std::uint64_t> resets_total;    // calls that may have emptied the cache
  std::optional<double> started_at;             // seconds since the Unix epoch; a change means a restart
  std::optional<std::uint32_t> adapter_slots;   // LoRA adapters that fit on the GPU at once
  std::vector<std::string> running_adapters{};
  bool has_kv_connector = false;  // that can load a prefill from another replica
  std::optional<Role> role{};     // where it was started for one, and can do nothing else
  std::optional<std::uint16_t> bootstrap_port{};

  bool operator==(const EngineReport&) const = default;
};

}  // namespace warmroute
