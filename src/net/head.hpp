#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warmroute::net {

inline constexpr std::string_view field_separator = ": ";
inline constexpr std::string_view line_end = "\r\n";
inline constexpr std::string_view upgrade_fields = "Connection: Upgrade\r\nUpgrade: websocket\r\n";

constexpr bool equals_ignoring_case(std::string_view left, std::string_view right) {
  if (left.size() != right.size()) return false;
  for (std::size_t index = 0; index < left.size(); ++index) {
    if (left[index] == right[index]) continue;
    const auto lower = static_cast<unsigned char>(left[index]) | 0x20U;
    if (lower != (static_cast<unsigned char>(right[index]) | 0x20U) || lower < 'a' || lower > 'z') return false;
  }
  return true;
}

// A set of names by their sizes alone, which rules most other names out in one step.
class NameSizes {
 public:
  constexpr void add(std::string_view name) { bits_ |= bit_of(name); }
  [[nodiscard]] constexpr bool may_have(std::string_view name) const { return (bits_ & bit_of(name)) != 0; }

 private:
  static constexpr std::uint64_t bit_of(std::string_view name) { return std::uint64_t{1} << (name.size() % 64); }

  std::uint64_t bits_ = 0;
};

// Whether a comma-separated header value has this token.
bool lists_token(std::string_view list, std::string_view token);

// The tokens of a comma-separated header value, for many look-ups. It refers to that value.
class TokenSet {
 public:
  explicit TokenSet(std::string_view list);
  [[nodiscard]] bool has(std::string_view token) const;

 private:
  std::vector<std::string_view> sorted_;
};

// Appends "name: value\r\n". The caller vouches that neither holds a line break.
void append_field(std::string& lines, std::string_view name, std::string_view value);

std::string_view reason_phrase(unsigned status);

// Header fields in their order and spelling, repeats included.
class Fields {
 public:
  struct Field {
    std::string_view name;
    std::string_view value;
    std::string_view line;  // as append_field writes it; the next field's follows in memory
  };

  void add(std::string_view name, std::string_view value);
  void clear();

  [[nodiscard]] std::size_t size() const { return places_.size(); }
  [[nodiscard]] Field operator[](std::size_t index) const {
    const Place place = places_[index];
    const char* start = lines_.data() + place.offset;
    const char* value = start + place.name_size + field_separator.size();
    return {.name = {start, place.name_size},
            .value = {value, place.value_size},
            .line = {start, value + place.value_size + line_end.size()}};
  }
  // The first value under this name.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const;

 private:
  struct Place {
    std::uint32_t offset;
    std::uint32_t name_size;
    std::uint32_t value_size;
  };

  std::string lines_;  // only grows; the places say how much is in use
  NameSizes name_sizes_;
  std::vector<Place> places_;
};

// The start line and fields of a request or a reply.
struct Head {
  std::string method;  // requests
  std::string target;
  unsigned status = 0;  // replies
  std::string reason;
  bool http11 = true;
  bool keep_alive = true;
  bool chunked = false;
  std::optional<std::uint64_t> content_length;
  Fields fields;

  // The target without its query.
  [[nodiscard]] std::string_view path() const { return std::string_view(target).substr(0, target.find('?')); }
};

}  // namespace warmroute::net
