#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "wire/prometheus_text.hpp"

// What each kind reads its metrics with.
namespace warmroute::engines {

using Number = std::optional<double>;
using Series = std::vector<wire::Sample>;

class Metrics {
 public:
  using Names = std::initializer_list<std::string_view>;

  // The text must outlive it.
  Metrics(std::string_view text, std::optional<std::uint32_t> rank);

  // The series of the first name that has any. An engine may export an old name beside its new one.
  [[nodiscard]] const Series& first_of(Names names) const;
  // The same with one sample for each data-parallel rank.
  [[nodiscard]] Series gauge(Names names) const;
  // Also where a rank was asked for, the series that have none.
  [[nodiscard]] const Series& of_server(std::string_view name) const;

  [[nodiscard]] bool is_of_one_rank() const { return of_one_rank_; }
  // One, unless a rank was asked for.
  [[nodiscard]] std::size_t ranks() const { return ranks_.empty() ? 1 : ranks_.size(); }

 private:
  bool of_one_rank_;
  std::set<std::string> ranks_;
  std::map<std::string_view, Series> by_name_;
  std::map<std::string_view, Series> without_rank_;
  Series none_;
};

Number sum(const Series& series);
Number first(const Series& series);
// The mean of shares from 0 to 1.
Number mean_share(const Series& series);
Number number_label(const wire::Sample& sample, std::string_view name);

inline Number either(Number preferred, Number fallback) { return preferred ? preferred : fallback; }
inline Number product(Number a, Number b) { return a && b ? *a * *b : Number{}; }

template <class Integer>
std::optional<Integer> whole(Number number, double least = 0) {
  if (!number || *number < least || *number >= static_cast<double>(std::numeric_limits<Integer>::max())) {
    return std::nullopt;
  }
  return static_cast<Integer>(*number);
}

}  // namespace warmroute::engines
