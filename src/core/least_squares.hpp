#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <numeric>
#include <utility>

namespace warmroute::core {

struct Fitted {
  double value = 0;
  double error = 0;  // the standard one; huge where the samples say nothing
};

// A linear fit to recent samples.
template <std::size_t terms>
class LeastSquares {
 public:
  using Vector = std::array<double, terms>;
  using Matrix = std::array<Vector, terms>;

  struct Solution {
    Vector coefficients{};
    Matrix covariance{};
    // For each input, the share of its sum of squares that the others do not explain.
    Vector independence{};

    // Of the sum of the coefficients, each times its factor.
    [[nodiscard]] Fitted combine(const Vector& factors) const {
      double variance = 0;
      for (std::size_t term = 0; term < terms; ++term) variance += factors[term] * dot(covariance[term], factors);
      return {.value = dot(coefficients, factors), .error = std::sqrt(std::abs(variance))};
    }
  };

  void add(const Vector& inputs, double output, double weight = 1) {
    for (std::size_t row = 0; row < terms; ++row) {
      const double weighted = weight * inputs[row];
      for (std::size_t column = 0; column < terms; ++column) products_[row][column] += weighted * inputs[column];
      with_output_[row] += weighted * output;
    }
    output_squared_ += weight * output * output;
    ++count_;
  }

  // Makes the samples so far count for this much less.
  void fade(double kept) {
    for (Vector& row : products_) scale(row, kept);
    scale(with_output_, kept);
    output_squared_ *= kept;
    count_ *= kept;
  }

  [[nodiscard]] double count() const { return count_; }

  // Needs more samples than terms.
  [[nodiscard]] Solution solve() const {
    Matrix steadied = products_;
    for (std::size_t term = 0; term < terms; ++term) steadied[term][term] += ridge * (1 + steadied[term][term]);
    Solution solution{.covariance = inverse_of(steadied)};
    for (std::size_t term = 0; term < terms; ++term) {
      solution.coefficients[term] = dot(solution.covariance[term], with_output_);
      solution.independence[term] = 1 / (solution.covariance[term][term] * (1 + products_[term][term]));
    }
    const double unexplained =
        std::max(ridge * output_squared_, output_squared_ - dot(solution.coefficients, with_output_));
    for (Vector& row : solution.covariance) scale(row, unexplained / (count_ - terms));
    return solution;
  }

 private:
  // Keeps the matrix invertible when an input never varies, or two always vary together.
  static constexpr double ridge = 1e-9;

  static double dot(const Vector& left, const Vector& right) {
    return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
  }

  static void scale(Vector& values, double factor) {
    for (double& value : values) value *= factor;
  }

  // Gauss-Jordan in place. The matrix is positive definite, so it needs no pivoting.
  static Matrix inverse_of(Matrix matrix) {
    for (std::size_t pivot = 0; pivot < terms; ++pivot) {
      scale(matrix[pivot], 1 / std::exchange(matrix[pivot][pivot], 1));
      for (std::size_t row = 0; row < terms; ++row) {
        if (row == pivot) continue;
        const double factor = std::exchange(matrix[row][pivot], 0);
        for (std::size_t column = 0; column < terms; ++column) matrix[row][column] -= factor * matrix[pivot][column];
      }
    }
    return matrix;
  }

  Matrix products_{};
  Vector with_output_{};
  double output_squared_ = 0;
  double count_ = 0;
};

}  // namespace warmroute::core
