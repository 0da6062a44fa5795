#include "app/command.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cstdio>
#include <type_traits>

namespace warmroute::app {
namespace {

template <class T>
Option ranged_option(std::string&& name, std::string&& help, T& destination, T min, T max) {
  const auto store = [&destination, min, max](std::string_view text) -> Result<> {
    T value{};
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    const bool in_range = value >= min && value <= max;  // false for NaN
    if (error != std::errc{} || end != text.end() || !in_range) {
      return Error{
          fmt::format("this must be a {} from {} to {}", std::is_integral_v<T> ? "whole number" : "number", min, max)};
    }
    destination = value;
    return {};
  };
  return {.name = std::move(name),
          .value_name = std::is_integral_v<T> ? "N" : "X",
          .help = std::move(help),
          .default_text = fmt::format("{}", destination),
          .store = store};
}

}  // namespace

Option switch_option(std::string name, std::string help, bool& destination) {
  const auto store = [&destination](const std::string&) -> Result<> {
    destination = true;
    return {};
  };
  return {.name = std::move(name), .help = std::move(help), .store = store};
}

Option text_option(std::string name, std::string value_name, std::string help, std::string& destination) {
  const auto store = [&destination](const std::string& text) -> Result<> {
    destination = text;
    return {};
  };
  return {.name = std::move(name),
          .value_name = std::move(value_name),
          .help = std::move(help),
          .default_text = destination,
          .store = store};
}

Option address_option(std::string name, std::string help, HostPort& destination) {
  const auto store = [&destination](const std::string& text) -> Result<> {
    const auto address = parse_host_port(text);
    if (!address) return address.error();
    destination = *address;
    return {};
  };
  return {.name = std::move(name),
          .value_name = "HOST:PORT",
          .help = std::move(help),
          .default_text = to_string(destination),
          .store = store};
}

Option number_option(std::string name, std::string help, std::uint32_t& destination, std::uint32_t min,
                     std::uint32_t max) {
  return ranged_option(std::move(name), std::move(help), destination, min, max);
}

Option number_option(std::string name, std::string help, std::uint64_t& destination, std::uint64_t min,
                     std::uint64_t max) {
  return ranged_option(std::move(name), std::move(help), destination, min, max);
}

Option number_option(std::string name, std::string help, double& destination, double min, double max) {
  return ranged_option(std::move(name), std::move(help), destination, min, max);
}

Option list_option(std::string name, std::string value_name, std::string help, std::vector<std::string>& destination) {
  const auto store = [&destination](const std::string& text) -> Result<> {
    destination.push_back(text);
    return {};
  };
  return {.name = std::move(name),
          .value_name = std::move(value_name),
          .help = std::move(help),
          .repeatable = true,
          .store = store};
}

int fail(int exit_code, const Error& error) {
  fmt::print(stderr, "{}\n", error.message);
  return exit_code;
}

}  // namespace warmroute::app
