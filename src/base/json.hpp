#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

// Strict reading of JSON from outside. A heavy header: only sources include it.
namespace warmroute {

using Json = nlohmann::ordered_json;

inline constexpr std::size_t json_depth_max = 64;  // to copy, compare or write a value recurses
inline constexpr std::size_t json_values_max = std::size_t{4} << 20U;

// Null unless the text is JSON in UTF-8 and within the bounds.
Json parse_json(std::string_view text);

// Null if there is no such member. Of duplicates the last counts, as it does for the engines.
const Json& json_at(const Json& object, std::string_view key);

inline const Json& json_at(const Json& object, std::string_view key, std::string_view inner_key) {
  return json_at(json_at(object, key), inner_key);
}

// None unless it is an array.
std::span<const Json> json_items(const Json& array);

// Nothing if the value has another type.
template <class T>
std::optional<T> json_as(const Json& value) {
  if constexpr (std::is_same_v<T, std::string_view>) {
    if (value.is_string()) return value.get_ref<const std::string&>();
  } else if constexpr (std::is_same_v<T, bool>) {
    if (value.is_boolean()) return value.get<bool>();
  } else if constexpr (std::is_same_v<T, double>) {
    if (value.is_number()) return value.get<double>();
  } else {
    if (value.is_number_unsigned() && std::in_range<T>(value.get<std::uint64_t>())) return value.get<T>();
  }
  return std::nullopt;
}

}  // namespace warmroute
