#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/fingerprint.hpp"

namespace warmroute::warming {

// What an engine is sent so that it loads a prefix, or moves it to the top of its cache.
struct Request {
  std::string_view path;  // a literal
  std::string body;
  Fingerprint prompt;         // of the body
  std::vector<Block> prefix;  // the part of it that real requests share; never empty
};

using SharedRequest = std::shared_ptr<const Request>;

}  // namespace warmroute::warming
