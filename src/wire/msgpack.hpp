#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace warmroute::wire {

// One MessagePack value, read where it lies. Nothing is allocated, and nesting takes no stack.
class Packed {
 public:
  enum class Type : std::uint8_t { nil, integer, text, binary, array, map, other };

  Packed() = default;  // nil

  // Takes a whole value off the front of `bytes`. None if it is cut short or is no MessagePack.
  static std::optional<Packed> take(std::string_view& bytes);

  [[nodiscard]] bool is(Type type) const { return type_ == type; }
  // An integer, in two's complement if it is negative.
  [[nodiscard]] std::uint64_t bits() const { return number_; }
  // The bytes of a text or a binary, or the encoded items of an array or a map.
  [[nodiscard]] std::string_view content() const { return content_; }
  // The items left in an array, or the keys and values left in a map.
  [[nodiscard]] std::size_t size() const { return is(Type::array) || is(Type::map) ? number_ : 0; }
  // Takes the first of them; nil once there are none.
  Packed pop();

 private:
  static std::optional<Packed> take_head(std::string_view& bytes);

  Type type_ = Type::nil;
  std::uint64_t number_ = 0;
  std::string_view content_;
};

// Of the last 8 bytes, if there are more.
std::uint64_t from_big_endian(std::string_view bytes);

}  // namespace warmroute::wire
