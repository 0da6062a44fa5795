#include "runtime/kept/record.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/hash.hpp"

namespace warmroute::runtime {

std::string line_of(const Record& record) {
  const std::string text = fmt::format("{} {} {} {}", record.key, record.stamp, record.expires, record.value);
  return fmt::format("{:x} {}\n", hash_bytes(text), text);
}

std::optional<Record> record_in(std::string_view line) {
  const auto take_word = [&line] {
    const std::string_view word = line.substr(0, line.find(' '));
    line.remove_prefix(std::min(word.size() + 1, line.size()));
    return word;
  };
  const auto take_number = [&](std::uint64_t& number, int base) {
    const std::string_view word = take_word();
    return std::from_chars(word.begin(), word.end(), number, base).ec == std::errc{};
  };
  Hash checksum = 0;
  if (!take_number(checksum, 16) || checksum != hash_bytes(line)) return std::nullopt;
  Record record{.key = std::string(take_word())};
  if (!take_number(record.stamp, 10) || !take_number(record.expires, 10)) return std::nullopt;
  record.value = line;
  return record;
}

}  // namespace warmroute::runtime
