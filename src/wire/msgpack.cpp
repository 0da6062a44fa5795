#include "wire/msgpack.hpp"

namespace warmroute::wire {
namespace {

// What a value's first byte says. Its number is the integer itself, a length in bytes or a count of entries.
struct PackedFormat {
  Packed::Type type = Packed::Type::nil;
  std::uint64_t number = 0;
  unsigned number_bytes = 0;  // that follow, where the first byte has no room for it
  bool is_signed = false;
  unsigned extra_bytes = 0;  // an extension's type
};

std::optional<PackedFormat> packed_format(unsigned first) {
  using Format = PackedFormat;
  using enum Packed::Type;
  const auto width = [first](unsigned narrowest) { return 1U << (first - narrowest); };
  if (first <= 0x7f) return Format{.type = integer, .number = first};
  if (first <= 0x8f) return Format{.type = map, .number = first - 0x80};
  if (first <= 0x9f) return Format{.type = array, .number = first - 0x90};
  if (first <= 0xbf) return Format{.type = text, .number = first - 0xa0};
  if (first == 0xc0) return Format{};
  if (first == 0xc1) return std::nullopt;
  if (first <= 0xc3) return Format{.type = other};  // booleans
  if (first <= 0xc6) return Format{.type = binary, .number_bytes = width(0xc4)};
  if (first <= 0xc9) return Format{.type = other, .number_bytes = width(0xc7), .extra_bytes = 1};
  if (first <= 0xcb) return Format{.type = other, .number = width(0xc8)};  // floats
  if (first <= 0xcf) return Format{.type = integer, .number_bytes = width(0xcc)};
  if (first <= 0xd3) return Format{.type = integer, .number_bytes = width(0xd0), .is_signed = true};
  if (first <= 0xd8) return Format{.type = other, .number = width(0xd4), .extra_bytes = 1};
  if (first <= 0xdb) return Format{.type = text, .number_bytes = width(0xd9)};
  if (first <= 0xdd) return Format{.type = array, .number_bytes = width(0xdb)};
  if (first <= 0xdf) return Format{.type = map, .number_bytes = width(0xdd)};
  return Format{.type = integer, .number = std::uint64_t{first} - 0x100};
}

std::uint64_t sign_extended(std::uint64_t number, unsigned bytes) {
  const std::uint64_t sign = std::uint64_t{1} << ((8 * bytes) - 1);
  return (number ^ sign) - sign;
}

}  // namespace

std::uint64_t from_big_endian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = (number << 8U) | static_cast<unsigned char>(byte);
  return number;
}

// All of a scalar, but none of the items of an array or a map.
std::optional<Packed> Packed::take_head(std::string_view& bytes) {
  if (bytes.empty()) return std::nullopt;
  const auto format = packed_format(static_cast<unsigned char>(bytes.front()));
  if (!format || format->number_bytes >= bytes.size()) return std::nullopt;
  Packed value;
  value.type_ = format->type;
  value.number_ = format->number + from_big_endian(bytes.substr(1, format->number_bytes));
  bytes.remove_prefix(1 + format->number_bytes);
  if (format->is_signed) value.number_ = sign_extended(value.number_, format->number_bytes);
  if (value.is(Type::map)) value.number_ *= 2;
  if (value.is(Type::text) || value.is(Type::binary) || value.is(Type::other)) {
    const std::uint64_t length = value.number_ + format->extra_bytes;
    if (length > bytes.size()) return std::nullopt;
    value.content_ = bytes.substr(0, length);
    bytes.remove_prefix(length);
  }
  return value;
}

std::optional<Packed> Packed::take(std::string_view& bytes) {
  auto value = take_head(bytes);
  if (!value || value->size() == 0) return value;
  const std::string_view items = bytes;
  for (std::uint64_t owed = value->size(); owed > 0; --owed) {
    const auto item = take_head(bytes);
    if (!item || owed > items.size()) return std::nullopt;
    owed += item->size();
  }
  value->content_ = items.substr(0, items.size() - bytes.size());
  return value;
}

Packed Packed::pop() {
  if (size() == 0) return {};
  --number_;
  return take(content_).value_or(Packed{});
}

}  // namespace warmroute::wire
