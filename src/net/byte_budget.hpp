#pragma once

#include <atomic>
#include <cstddef>
#include <utility>

namespace warmroute::net {

// A bound on the memory that all threads together hold for one purpose.
class ByteBudget {
 public:
  // Bytes taken from a budget, and given back on destruction.
  class Claim {
   public:
    Claim() = default;
    explicit Claim(ByteBudget* budget) : budget_(budget) {}
    Claim(Claim&& other) noexcept : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
    Claim& operator=(Claim&& other) noexcept {
      std::swap(budget_, other.budget_);
      std::swap(bytes_, other.bytes_);
      return *this;
    }
    ~Claim() {
      if (bytes_ > 0) budget_->used_bytes_ -= bytes_;
    }

    // False when the budget is spent. Its last eighth is kept for small claims. With no budget there is no bound.
    [[nodiscard]] bool grow_to(std::size_t bytes) {
      if (budget_ == nullptr || bytes <= bytes_) return true;
      const auto more = bytes - std::exchange(bytes_, bytes);
      const std::size_t used = budget_->used_bytes_ += more;
      const std::size_t all = budget_->bytes_max_;
      const bool crowds_others = bytes > all / 1024 && used > bytes;
      return used <= (crowds_others ? all - (all / 8) : all);
    }

   private:
    ByteBudget* budget_ = nullptr;
    std::size_t bytes_ = 0;
  };

  explicit ByteBudget(std::size_t bytes_max) : bytes_max_(bytes_max) {}

  void set_bytes_max(std::size_t bytes) { bytes_max_ = bytes; }
  [[nodiscard]] std::size_t used_bytes() const { return used_bytes_; }

 private:
  std::atomic<std::size_t> bytes_max_;
  std::atomic<std::size_t> used_bytes_ = 0;
};

}  // namespace warmroute::net
