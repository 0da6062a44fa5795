#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace warmroute::runtime {

// Requests that doubt the model lists ask for a round of fresh ones here, and share it. Any thread may call it.
class ListRounds {
 public:
  // Returns the first round that begins from now on. After it, engines are asked to find an adapter by this name.
  std::uint64_t ask(const std::string& adapter) {
    const std::scoped_lock lock(mutex_);
    if (!asked_) asked_.emplace();
    if (!adapter.empty() && sought_.size() < sought_max && sought_.insert(adapter).second) asked_->push_back(adapter);
    return begun_ + 1;
  }

  [[nodiscard]] bool is_answered(std::uint64_t round, const std::string& adapter) const {
    const std::scoped_lock lock(mutex_);
    return ended_ >= round && !sought_.contains(adapter);
  }

  // The adapters to be found, or nothing if no round has been asked for.
  std::optional<std::vector<std::string>> begin() {
    const std::scoped_lock lock(mutex_);
    if (asked_) ++begun_;
    return std::exchange(asked_, std::nullopt);
  }

  void end() {
    const std::scoped_lock lock(mutex_);
    ended_ = begun_;
  }

  void end_search(const std::string& adapter) {
    const std::scoped_lock lock(mutex_);
    sought_.erase(adapter);
  }

 private:
  static constexpr std::size_t sought_max = 64;

  mutable std::mutex mutex_;
  std::optional<std::vector<std::string>> asked_;
  std::set<std::string> sought_;
  std::uint64_t begun_ = 0;
  std::uint64_t ended_ = 0;
};

}  // namespace warmroute::runtime
