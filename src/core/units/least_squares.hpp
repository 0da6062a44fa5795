#pragma once

#include <array>
#include <cstddef>

namespace warmroute::core {

// A linear fit to recent samples.
class LeastSquares {
 public:
  static constexpr std::size_t terms = 5;
  using Vector = std::array<double, terms>;
  using Matrix = std::array<Vector, terms>;

  struct Estimate {
    double value = 0;
    double error = 0;  // the standard one; huge where the samples say nothing
  };

  struct Solution {
    Vector coefficients{};
    Matrix covariance{};

    // Of the sum of the coefficients, each times its factor.
    [[nodiscard]] Estimate combine(const Vector& factors) const;
  };

  void add(const Vector& inputs, double output, double weight);
  // Makes the samples so far count for this much less.
  void fade(double kept);
  // Needs more samples than terms.
  [[nodiscard]] Solution solve() const;

 private:
  Matrix products_{};
  Vector with_output_{};
  double output_squared_ = 0;
  double count_ = 0;
};

}  // namespace warmroute::core
