#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warmroute::core {

// Which of its models an engine has in memory, where it lists more than it has loaded.
class LoadedModels {
 public:
  // Nothing for an engine that does not say. Its answer may be older than our last requests, so those stand once more.
  void report(std::optional<std::vector<std::string>> models) {
    loaded_ = std::move(models);
    if (loaded_) loaded_->insert(loaded_->end(), loading_.begin(), loading_.end());
    loading_.clear();
  }

  // A request makes it load the model.
  void use(std::string_view model) {
    if (!loaded_ || holds(model) || loading_.size() == loading_max) return;
    loaded_->emplace_back(model);
    loading_.emplace_back(model);
  }

  [[nodiscard]] bool holds(std::string_view model) const {
    return loaded_ && std::ranges::find(*loaded_, model) != loaded_->end();
  }
  [[nodiscard]] bool lacks(std::string_view model) const { return loaded_ && !model.empty() && !holds(model); }

 private:
  static constexpr std::size_t loading_max = 16;

  std::optional<std::vector<std::string>> loaded_;
  std::vector<std::string> loading_;
};

}  // namespace warmroute::core
