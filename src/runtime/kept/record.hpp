#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace warmroute::runtime {

// Times are in milliseconds since 1970.
struct Record {
  std::string key;  // without spaces
  std::uint64_t stamp = 0;
  std::uint64_t expires = 0;
  std::string value;  // one line

  bool operator==(const Record&) const = default;
};

// "CHECKSUM KEY STAMP EXPIRES VALUE\n", as the journal and Redis have it.
std::string line_of(const Record& record);
// Of a line without its end. Nothing if it is damaged.
std::optional<Record> record_in(std::string_view line);

}  // namespace warmroute::runtime
