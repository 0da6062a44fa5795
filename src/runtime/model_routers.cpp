#include "runtime/model_routers.hpp"

#include <algorithm>

#include "telemetry/log.hpp"

namespace warmroute::runtime {
namespace {

constexpr Duration embedding_retry_interval = 2s;
constexpr std::string_view without_embeddings =
    "most requests go to its fallback_models, and only plain matches of words to a task, because ";

}  // namespace

ModelRouter::ModelRouter(config::RouterSettings settings) : settings_(std::move(settings)), words_(settings_.tasks) {
  const auto add = [this](const std::string& model) {
    if (std::ranges::count(models_, model) == 0) models_.emplace_back(model);
  };
  for (const config::Task& task : settings_.tasks) std::ranges::for_each(task.models, add);
  std::ranges::for_each(settings_.fallback_models, add);
  if (settings_.embeddings_model.empty()) {
    set_warning("no_embeddings_model", std::string(without_embeddings) + "it has no embeddings_model; set one");
  }
}

std::shared_ptr<const tasks::MeaningMatcher> ModelRouter::meanings() const {
  const std::scoped_lock lock(mutex_);
  return meanings_;
}

bool ModelRouter::claim_embedding(Time now) {
  const std::scoped_lock lock(mutex_);
  if (settings_.embeddings_model.empty() || now < embed_at_) return false;
  embed_at_ = never;
  return true;
}

void ModelRouter::set_meanings(std::shared_ptr<const tasks::MeaningMatcher> meanings) {
  set_warning("embeddings_failed", "");
  const std::scoped_lock lock(mutex_);
  meanings_ = std::move(meanings);
}

void ModelRouter::embedding_failed(const std::string& cause, Time now) {
  set_warning("embeddings_failed",
              std::string(without_embeddings) + "its embeddings_model " + settings_.embeddings_model + " " + cause);
  const std::scoped_lock lock(mutex_);
  embed_at_ = now + embedding_retry_interval;
}

void ModelRouter::drop_meanings(const tasks::MeaningMatcher& meanings, const std::string& cause) {
  {
    const std::scoped_lock lock(mutex_);
    if (meanings_.get() != &meanings) return;
    meanings_ = nullptr;
  }
  embedding_failed(cause, Clock::now());
}

void ModelRouter::set_warning(const std::string& code, const std::string& message) {
  {
    const std::scoped_lock lock(mutex_);
    if (message.empty()) warnings_.erase(code);
    if (message.empty() || !warnings_.insert_or_assign(code, message).second) return;
  }
  telemetry::log(telemetry::Level::warning, "router {}: {}", settings_.name, message);
}

std::map<std::string, std::string> ModelRouter::warnings() const {
  const std::scoped_lock lock(mutex_);
  return warnings_;
}

void ModelRouter::count(std::string_view task, std::string_view model, std::string_view reason) {
  const std::scoped_lock lock(mutex_);
  ++counts_[{task, model, reason}];
}

ModelRouter::Counts ModelRouter::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

std::vector<std::shared_ptr<ModelRouter>> routers_for(const std::vector<config::RouterSettings>& settings,
                                                      const std::vector<std::shared_ptr<ModelRouter>>& known) {
  std::vector<std::shared_ptr<ModelRouter>> routers;
  for (const config::RouterSettings& each : settings) {
    const auto same = std::ranges::find(known, each, &ModelRouter::settings);
    routers.push_back(same == known.end() ? std::make_shared<ModelRouter>(each) : *same);
  }
  return routers;
}

}  // namespace warmroute::runtime
