#pragma once

#include <string_view>

#include "engines/kind.hpp"

// Answers that several kinds give alike.
namespace warmroute::engines {

// Whether a JSON object has this member, and it is true.
bool read_flag(std::string_view json, std::string_view key);

// From its "version".
Release read_release(std::string_view json);

}  // namespace warmroute::engines
