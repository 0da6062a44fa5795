#include "core/units/least_squares.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace warmroute::core {
namespace {

// Keeps the matrix invertible when an input never varies, or two always vary together.
constexpr double ridge = 1e-9;

double dot(const LeastSquares::Vector& left, const LeastSquares::Vector& right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

// Gauss-Jordan in place. The matrix is positive definite, so it needs no pivoting.
LeastSquares::Matrix inverse_of(LeastSquares::Matrix matrix) {
  for (std::size_t pivot = 0; pivot < matrix.size(); ++pivot) {
    const double scale = 1 / std::exchange(matrix[pivot][pivot], 1);
    for (double& value : matrix[pivot]) value *= scale;
    for (std::size_t row = 0; row < matrix.size(); ++row) {
      if (row == pivot) continue;
      const double factor = std::exchange(matrix[row][pivot], 0);
      for (std::size_t column = 0; column < matrix.size(); ++column) {
        matrix[row][column] -= factor * matrix[pivot][column];
      }
    }
  }
  return matrix;
}

}  // namespace

void LeastSquares::add(const Vector& inputs, double output, double weight) {
  for (std::size_t row = 0; row < terms; ++row) {
    const double weighted = weight * inputs[row];
    for (std::size_t column = 0; column < terms; ++column) products_[row][column] += weighted * inputs[column];
    with_output_[row] += weighted * output;
  }
  output_squared_ += weight * output * output;
  ++count_;
}

void LeastSquares::fade(double kept) {
  for (Vector& row : products_) {
    for (double& value : row) value *= kept;
  }
  for (double& value : with_output_) value *= kept;
  output_squared_ *= kept;
  count_ *= kept;
}

LeastSquares::Solution LeastSquares::solve() const {
  Matrix steadied = products_;
  for (std::size_t term = 0; term < terms; ++term) steadied[term][term] += ridge * (1 + steadied[term][term]);
  Solution solution{.covariance = inverse_of(steadied)};
  for (std::size_t term = 0; term < terms; ++term) {
    solution.coefficients[term] = dot(solution.covariance[term], with_output_);
  }
  const double unexplained =
      std::max(ridge * output_squared_, output_squared_ - dot(solution.coefficients, with_output_));
  for (Vector& row : solution.covariance) {
    for (double& value : row) value *= unexplained / (count_ - terms);
  }
  return solution;
}

LeastSquares::Estimate LeastSquares::Solution::combine(const Vector& factors) const {
  double variance = 0;
  for (std::size_t term = 0; term < terms; ++term) variance += factors[term] * dot(covariance[term], factors);
  return {.value = dot(coefficients, factors), .error = std::sqrt(std::abs(variance))};
}

}  // namespace warmroute::core
