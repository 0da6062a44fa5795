#include "config/amounts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <span>

namespace warmroute::config {
namespace {

struct Unit {
  std::string_view suffix;
  std::uint64_t size;
};

constexpr std::uint64_t kibi = 1024;
constexpr std::uint64_t kilo = 1000;
constexpr double amount_max = 1e15;  // past every setting's range, and still exact

// Largest first.
constexpr auto shown_times = std::to_array<Unit>({{"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}});
constexpr auto shown_sizes = std::to_array<Unit>({{"GiB", 1U << 30U}, {"MiB", 1U << 20U}, {"KiB", kibi}, {"B", 1}});

constexpr auto time_units = std::to_array<Unit>({{"d", 86'400'000},
                                                 {"day", 86'400'000},
                                                 {"h", 3'600'000},
                                                 {"hr", 3'600'000},
                                                 {"hour", 3'600'000},
                                                 {"m", 60'000},
                                                 {"min", 60'000},
                                                 {"minute", 60'000},
                                                 {"s", 1000},
                                                 {"sec", 1000},
                                                 {"second", 1000},
                                                 {"ms", 1}});

struct Term {
  double count = 0;
  std::string_view suffix;
};

// Takes a number and the letters behind it off the front of `text`.
std::optional<Term> take_term(std::string_view& text) {
  const auto take_while = [&text](const auto& fits) {
    const std::string_view taken(text.begin(), std::ranges::find_if_not(text, fits));
    text.remove_prefix(taken.size());
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return taken;
  };
  const auto digits = take_while([](unsigned char c) { return std::isdigit(c) != 0 || c == '.'; });
  Term term{.suffix = take_while([](unsigned char c) { return std::isalpha(c) != 0; })};
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), term.count);
  if (error != std::errc{} || end != digits.end()) return std::nullopt;
  return term;
}

std::string in_lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  return lower;
}

std::optional<std::uint64_t> milliseconds_in(std::string_view suffix) {
  std::string name = in_lower_case(suffix);
  if (name.size() > 2 && name.ends_with('s')) name.pop_back();
  const auto* const unit = std::ranges::find(time_units, name, &Unit::suffix);
  return unit == time_units.end() ? std::nullopt : std::optional(unit->size);
}

Result<std::uint64_t> bytes_in(std::string_view suffix) {
  const std::string name = in_lower_case(suffix);
  if (name.empty()) return Error{"a size needs its unit, as in 512B, 64KiB or 64MiB"};
  if (name == "b") return 1;
  const auto power = std::string_view("kmgt").find(name.front());
  const std::string rest = name.substr(1);
  if (power == std::string_view::npos) return Error{};
  if (rest.empty()) {
    return Error{fmt::format("{0} alone counts by 1024 in nginx and by 1000 in Kubernetes; write {0}iB or {0}B",
                             std::string_view("KMGT").at(power))};
  }
  if (rest != "b" && rest != "i" && rest != "ib") return Error{};
  return static_cast<std::uint64_t>(std::pow(rest == "b" ? kilo : kibi, power + 1));
}

// A part of the smallest unit is rounded up, so that only zero means "none".
Result<std::uint64_t> whole_amount(double amount) {
  constexpr double rounding_error = 1e-6;
  if (amount > amount_max) return Error{};
  return static_cast<std::uint64_t>(std::max(std::ceil(amount - rounding_error), amount > 0 ? 1.0 : 0.0));
}

std::string show_amount(std::uint64_t amount, std::span<const Unit> units) {
  const auto unit = std::ranges::find_if(
      units, [&](const Unit& each) { return amount == 0 ? each.size <= 1000 : amount % each.size == 0; });
  return fmt::format("{}{}", amount / unit->size, unit->suffix);
}

}  // namespace

Result<std::uint64_t> parse_milliseconds(std::string_view text) {
  if (text == "0") return 0;
  double total = 0;
  std::uint64_t last_unit = std::numeric_limits<std::uint64_t>::max();
  do {
    const auto term = take_term(text);
    if (!term) return Error{};
    if (term->suffix.empty() && text.empty()) return Error{"a time needs its unit, as in 250ms, 30s, 5m or 1h30m"};
    if (term->suffix == "M") return Error{"M is months in nginx; write m for minutes, or d for days"};
    const auto unit = milliseconds_in(term->suffix);
    if (!unit || *unit >= last_unit) return Error{};
    last_unit = *unit;
    total += term->count * static_cast<double>(*unit);
  } while (!text.empty());
  return whole_amount(total);
}

Result<std::uint64_t> parse_bytes(std::string_view text) {
  const auto term = take_term(text);
  if (!term || !text.empty()) return Error{};
  auto unit = bytes_in(term->suffix);
  if (!unit) return unit;
  return whole_amount(term->count * static_cast<double>(*unit));
}

std::string show_milliseconds(std::uint64_t count) { return show_amount(count, shown_times); }

std::string show_bytes(std::uint64_t count) { return show_amount(count, shown_sizes); }

}  // namespace warmroute::config
