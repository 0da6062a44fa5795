#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace warmroute::wire {

// One line of Prometheus's text format. It points into the text.
struct Sample {
  std::string_view name;
  std::string_view labels;  // as written between the braces
  double value = 0;

  [[nodiscard]] std::optional<std::string> label(std::string_view wanted) const;
};

// Walks the samples, passing over comments and lines that make no sense:
//   for (Samples samples(text); auto sample = samples.next();) ...
class Samples {
 public:
  explicit Samples(std::string_view prometheus_text) : rest_(prometheus_text) {}

  std::optional<Sample> next();

 private:
  std::string_view rest_;
};

}  // namespace warmroute::wire
