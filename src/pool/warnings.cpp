#include "pool/warnings.hpp"

#include <utility>

#include "telemetry/log.hpp"

namespace warmroute::pool {
namespace {

// True if there is something new to log.
bool update(Warnings::Messages& messages, const std::string& code, const std::string& message) {
  if (!message.empty()) return std::exchange(messages[code], message) != message;
  messages.erase(code);
  return false;
}

}  // namespace

void Warnings::set(const std::string& code, const std::string& message) {
  const std::scoped_lock lock(mutex_);
  if (update(own_, code, message)) telemetry::log(telemetry::Level::warning, "pool {}: {}", pool_, message);
}

void Warnings::set(const Backend& backend, const std::string& code, const std::string& message) {
  const std::scoped_lock lock(mutex_);
  const auto found = replicas_.find(&backend);
  if (found == replicas_.end() || !update(found->second, code, message)) return;
  telemetry::log(telemetry::Level::warning, "{} ({}): {}", backend.name, to_string(backend.url), message);
}

Warnings::Messages Warnings::of_pool() const {
  const std::scoped_lock lock(mutex_);
  return own_;
}

Warnings::Messages Warnings::of(const Backend& backend) const {
  const std::scoped_lock lock(mutex_);
  const auto found = replicas_.find(&backend);
  return found == replicas_.end() ? Messages() : found->second;
}

void Warnings::follow(const Backend& backend, const Backend* replaced) {
  const std::scoped_lock lock(mutex_);
  const auto earlier = replicas_.extract(replaced);
  Messages& messages = replicas_[&backend] = earlier ? earlier.mapped() : Messages();
  // Its new watch starts a new feed, if it still has events.
  std::erase_if(messages, [](const auto& warning) { return warning.first.starts_with("kv_events_"); });
}

void Warnings::drop(const Backend& backend) {
  const std::scoped_lock lock(mutex_);
  replicas_.erase(&backend);
}

}  // namespace warmroute::pool
