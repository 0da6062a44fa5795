#pragma once

#include <algorithm>
#include <cstdlib>
#include <string>

#include "base/result.hpp"

namespace warmroute::app {

// For --api-key-env. Empty if no variable is named.
inline Result<std::string> api_key_in(const std::string& variable) {
  if (variable.empty()) return std::string();
  const char* value = std::getenv(variable.c_str());  // NOLINT(concurrency-mt-unsafe): no thread has started
  const std::string key = value == nullptr ? "" : value;
  if (!key.empty() && std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; })) return key;
  // The name is not repeated, in case it is the key itself.
  return Error{"--api-key-env must name an environment variable that holds a key, without spaces or line breaks"};
}

}  // namespace warmroute::app
