#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "base/hash.hpp"
#include "base/time.hpp"

namespace warmroute::net {

// A bound on the memory that all threads together hold for one purpose. A holder may have only a multiple of what is
// still free, so one that is alone gets nearly all, and yet leaves room for the next.
class ByteBudget {
 public:
  // Bytes taken from a budget, and given back on destruction. With no budget there is no bound.
  class Claim {
   public:
    Claim() = default;
    explicit Claim(ByteBudget* budget, Hash holder = 0)
        : budget_(budget), account_(static_cast<std::uint32_t>(holder % accounts)) {}
    Claim(Claim&& other) noexcept
        : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)), account_(other.account_) {}
    Claim& operator=(Claim&& other) noexcept {
      std::swap(budget_, other.budget_);
      std::swap(bytes_, other.bytes_);
      std::swap(account_, other.account_);
      return *this;
    }
    ~Claim() {
      if (bytes_ == 0) return;
      budget_->used_bytes_ -= bytes_;
      held_bytes() -= bytes_;
    }

    // An empty one of the same holder.
    [[nodiscard]] Claim another() const { return Claim(budget_, account_); }

    // False if it no longer fits. The bytes are counted either way.
    [[nodiscard]] bool grow_to(std::size_t bytes) {
      if (budget_ == nullptr || bytes <= bytes_) return true;
      const auto more = bytes - std::exchange(bytes_, bytes);
      budget_->used_bytes_ += more;
      held_bytes() += more;
      return fits();
    }

    [[nodiscard]] bool fits() const {
      const std::size_t used = budget_->used_bytes_;
      const std::size_t all = budget_->bytes_max_;
      const std::size_t times_free = bytes_ > all / 1024 && bytes_ > 1 ? 7 : 31;
      return used <= all && (used == bytes_ || held_bytes() <= times_free * (all - used));
    }

    // For one that does not fit. False if too much is overdrawn for it to wait.
    [[nodiscard]] bool ask_for_room(Time until) const {
      const std::size_t all = budget_->bytes_max_;
      if (bytes_ > all || budget_->used_bytes_ > all + (all / 8)) return false;
      budget_->askers_bytes_ = held_bytes().load();
      budget_->asked_until_ = until;
      return true;
    }

    // Whether somebody waits for room who does not hold much more than this claim's holder.
    [[nodiscard]] bool is_in_the_way(Time now) const {
      return bytes_ > 0 && now < budget_->asked_until_.load() && 2 * held_bytes() >= budget_->askers_bytes_;
    }

   private:
    [[nodiscard]] std::atomic<std::size_t>& held_bytes() const { return budget_->held_bytes_[account_]; }

    ByteBudget* budget_ = nullptr;
    std::size_t bytes_ = 0;
    std::uint32_t account_ = 0;
  };

  explicit ByteBudget(std::size_t bytes_max) : bytes_max_(bytes_max) {}

  void set_bytes_max(std::size_t bytes) { bytes_max_ = bytes; }
  [[nodiscard]] std::size_t used_bytes() const { return used_bytes_; }

 private:
  static constexpr std::size_t accounts = 4096;  // holders may share one, which needs no lock and no table that grows

  std::atomic<std::size_t> bytes_max_;
  std::atomic<std::size_t> used_bytes_ = 0;
  std::atomic<Time> asked_until_{Time()};
  std::atomic<std::size_t> askers_bytes_ = 0;
  std::array<std::atomic<std::size_t>, accounts> held_bytes_{};
};

}  // namespace warmroute::net
