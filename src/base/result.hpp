#pragma once

#include <string>
#include <utility>
#include <variant>

namespace warmroute {

// A message for a person: the cause and, where there is one, the fix.
struct Error {
  std::string message;
};

// A value, or the reason that there is none. Stands in for C++23's std::expected.
template <class T = std::monostate, class E = Error>
class [[nodiscard]] Result {
 public:
  Result() = default;
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  Result(E error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }

  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  [[nodiscard]] const E& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, E> state_;
};

}  // namespace warmroute
