#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace warmroute {

// Each list of public names is in the order of its enumeration.

enum class Role : std::uint8_t { both, prefill, decode };
inline constexpr std::array<std::string_view, 3> role_names{"both", "prefill", "decode"};

constexpr std::string_view to_string(Role role) { return role_names.at(static_cast<std::size_t>(role)); }

// Any other word means both.
constexpr Role role_named(std::string_view name) {
  if (name == to_string(Role::prefill)) return Role::prefill;
  return name == to_string(Role::decode) ? Role::decode : Role::both;
}

// Whether a replica takes part in requests whose prefill and decoding are apart.
enum class Handover : std::uint8_t { impossible, optional, required };

// What decides whether a request is split. The last two are other routers' rules, for comparison.
enum class SplitRule : std::uint8_t { automatic, always, llm_d, dynamo };
inline constexpr std::array<std::string_view, 4> split_rule_names{"auto", "always", "llm-d", "dynamo"};

}  // namespace warmroute
