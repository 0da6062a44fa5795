#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"
#include "config/routers.hpp"
#include "runtime/owners.hpp"
#include "tasks/meaning_matcher.hpp"
#include "tasks/word_matcher.hpp"

namespace warmroute::runtime {

// What the workers share of one router. Any thread may call it. A reload that changes its settings makes a new one.
class ModelRouter {
 public:
  using Counts = std::map<std::array<std::string_view, 3>, std::uint64_t>;  // by task, model and reason

  explicit ModelRouter(config::RouterSettings settings);

  [[nodiscard]] const config::RouterSettings& settings() const { return settings_; }
  // Those of its tasks and its fallbacks, each once.
  [[nodiscard]] const std::vector<std::string_view>& models() const { return models_; }
  [[nodiscard]] const tasks::WordMatcher& words() const { return words_; }
  // Null until its examples are embedded, and again from a failure until they have been embedded anew.
  [[nodiscard]] std::shared_ptr<const tasks::MeaningMatcher> meanings() const;

  // True for the one caller that should embed the examples now, and then call one of the next two.
  bool claim_embedding(Time now);
  void set_meanings(std::shared_ptr<const tasks::MeaningMatcher> meanings);
  void embedding_failed(const std::string& cause, Time now);
  // A request found these to be of no use.
  void drop_meanings(const tasks::MeaningMatcher& meanings, const std::string& cause);

  // An empty message withdraws the warning. New ones are logged.
  void set_warning(const std::string& code, const std::string& message);
  [[nodiscard]] std::map<std::string, std::string> warnings() const;

  // The views must be into the settings, or of literals.
  void count(std::string_view task, std::string_view model, std::string_view reason);
  [[nodiscard]] Counts counts() const;

  // For each X-Model-Affinity, the hashes of its task and its model in place of a pool's and a replica's.
  Owners& sessions() { return sessions_; }

 private:
  const config::RouterSettings settings_;
  const tasks::WordMatcher words_;
  std::vector<std::string_view> models_;
  Owners sessions_;
  mutable std::mutex mutex_;
  std::shared_ptr<const tasks::MeaningMatcher> meanings_;
  Time embed_at_;
  std::map<std::string, std::string> warnings_;
  Counts counts_;
};

// Keeps those of `known` whose settings are unchanged.
std::vector<std::shared_ptr<ModelRouter>> routers_for(const std::vector<config::RouterSettings>& settings,
                                                      const std::vector<std::shared_ptr<ModelRouter>>& known);

}  // namespace warmroute::runtime
