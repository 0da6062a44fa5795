#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace warmroute {

enum class PolicyKind : std::uint8_t { automatic, random, round_robin, least_outstanding, prefix_hash };

// The public names, in the order of PolicyKind.
inline constexpr std::array<std::string_view, 5> policy_names{"auto", "random", "round-robin", "least-outstanding",
                                                              "prefix-hash"};

constexpr std::string_view to_string(PolicyKind kind) { return policy_names.at(static_cast<std::size_t>(kind)); }

struct PolicySettings {
  PolicyKind kind = PolicyKind::automatic;
  std::uint32_t prefix_length = 4096;  // prefix-hash only, as is the threshold
  std::uint32_t concurrency_threshold = 10;

  bool operator==(const PolicySettings&) const = default;
};

}  // namespace warmroute
