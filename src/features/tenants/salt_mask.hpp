#pragma once

#include <string>
#include <string_view>

namespace warmroute::features {

// Engines quote the request in their errors, whole or cut short. This stars out the salt, and keeps the length.
class SaltMask {
 public:
  // The body must be padded.
  explicit SaltMask(std::string_view request_body);

  // Valid until the next call. Up to seven characters of a salt that spans two pieces have gone with the first.
  std::string_view pass(std::string_view piece);

 private:
  std::string salt_;
  std::string tail_;  // of the pieces so far
  std::string masked_;
};

}  // namespace warmroute::features
