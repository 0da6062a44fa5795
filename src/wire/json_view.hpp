#pragma once

#include <charconv>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Picks parts out of large or frequent JSON with the request parser, which builds nothing and checks only the
// structure. All else is read with base/json.hpp.
namespace warmroute::wire {

// A value as it is written, within a JsonObject's text. Empty if it is absent.
struct JsonView {
  std::string_view json;

  [[nodiscard]] bool is_set() const { return !json.empty() && json != "null"; }
  [[nodiscard]] bool is_list() const { return json.starts_with('['); }

  // Nothing unless it is a valid string.
  [[nodiscard]] std::optional<std::string> text() const;

  template <class T>
  [[nodiscard]] std::optional<T> number() const {
    T value{};
    const auto [end, error] = std::from_chars(json.begin(), json.end(), value);
    return error == std::errc{} && end == json.end() ? std::optional(value) : std::nullopt;
  }

  [[nodiscard]] JsonView first_item() const;
  // False unless it is a well-formed list.
  [[nodiscard]] bool for_each(const std::function<void(JsonView item)>& visit) const;
};

// An object's members, in order. It has none if it is no object.
class JsonObject {
 public:
  explicit JsonObject(std::string_view text);  // keeps a copy
  explicit JsonObject(JsonView value);
  JsonObject(const JsonObject&) = delete;
  JsonObject& operator=(const JsonObject&) = delete;
  ~JsonObject() = default;

  explicit operator bool() const { return valid_; }

  // Of duplicates the last counts, as it does for the engines.
  JsonView operator[](std::string_view key) const;

  [[nodiscard]] auto begin() const { return members_.begin(); }
  [[nodiscard]] auto end() const { return members_.end(); }

 private:
  void read(std::string_view padded);

  std::string copy_;
  std::vector<std::pair<std::string, JsonView>> members_;
  bool valid_ = false;
};

// Whether the first object that begins in `text` also ends there.
bool holds_json_object(std::string_view text);

}  // namespace warmroute::wire
