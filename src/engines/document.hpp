#pragma once

#include <simdjson.h>

#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>

// For this folder's sources alone, since it is a heavy header.
namespace warmroute::engines {

// An engine's answer. If it is no JSON, every look at it fails.
class Document {
 public:
  using Value = simdjson::simdjson_result<simdjson::dom::element>;

  explicit Document(std::string_view json) : root_(parser_.parse(json.data(), json.size())) {}

  [[nodiscard]] Value root() const { return root_; }

  [[nodiscard]] std::optional<std::uint32_t> positive_at(std::string_view pointer) const {
    std::uint64_t value = 0;
    if (root_.at_pointer(pointer).get(value) != simdjson::SUCCESS) return std::nullopt;
    if (value == 0 || value > std::numeric_limits<std::uint32_t>::max()) return std::nullopt;
    return static_cast<std::uint32_t>(value);
  }

 private:
  simdjson::dom::parser parser_;
  Value root_;
};

}  // namespace warmroute::engines
