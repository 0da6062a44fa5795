#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warmroute::features {

// Engines quote the request in their errors, whole or cut short. This stars out the salt, and keeps the length.
class SaltMask {
 public:
  SaltMask() = default;
  // The body must be padded.
  explicit SaltMask(std::string_view request_body);

  void hide_too(std::vector<std::string> words) { words_ = std::move(words); }

  // Valid until the next call. Up to seven characters of a salt that spans two pieces have gone with the first.
  std::string_view pass(std::string_view piece);

 private:
  std::string salt_;
  std::vector<std::string> words_;
  std::string tail_;  // of the pieces so far
  std::string masked_;
};

}  // namespace warmroute::features
