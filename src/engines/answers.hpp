#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string_view>

#include "engines/kind.hpp"

// Answers that several kinds give alike.
namespace warmroute::engines {

// Whether a JSON object has this member, and it is true.
bool read_flag(std::string_view json, std::string_view key);

// From its "version".
Release read_release(std::string_view json);

// Nothing unless it is a whole number above 0.
std::optional<std::uint32_t> positive(const nlohmann::ordered_json& value);

}  // namespace warmroute::engines
