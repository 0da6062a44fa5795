#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/hash.hpp"

namespace warmroute::prompt {

// Gathers the first characters, or token ids, of a prompt.
class Head {
 public:
  explicit Head(std::uint32_t characters) : room_(characters) {}

  // In its plain spelling.
  void add_text(std::string_view text);
  void add_token_id(std::uint32_t id);

  [[nodiscard]] bool full() const { return room_ == 0; }
  [[nodiscard]] bool empty() const { return bytes_.empty(); }
  [[nodiscard]] Hash hash() const { return hash_bytes(bytes_); }

 private:
  std::string bytes_;
  std::uint32_t room_;
};

}  // namespace warmroute::prompt
