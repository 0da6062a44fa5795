#include "runtime/crash_suspects.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "telemetry/log.hpp"
#include "wire/json_text.hpp"

namespace warmroute::runtime {
namespace {

constexpr std::size_t deaths_max = 2;
// A dying engine usually fails its probes by then.
constexpr Duration dying_shows_after = 2s;
// An engine that stops later than this after failing a request has another cause.
constexpr Duration dying_time = 15s;
constexpr Duration probe_pause = 250ms;
constexpr std::size_t suspects_max = 8192;
constexpr std::size_t failures_kept_max = 4;
constexpr std::size_t suspect_id_bytes_max = 128;
constexpr std::size_t suspects_named_max = 10;

}  // namespace

std::size_t CrashSuspects::Suspect::deaths() const {
  return static_cast<std::size_t>(std::ranges::count(failures, true, &Delivery::died));
}

// The cause takes about as long to end each engine, whereas a bystander had come to the first at any time.
Duration CrashSuspects::Suspect::inconsistency() const {
  std::vector<Duration> stays;
  for (const Delivery& failure : failures) {
    if (failure.died) stays.push_back(failure.ended_at - failure.sent_at);
  }
  return std::ranges::max(stays) - std::ranges::min(stays);
}

std::string CrashSuspects::Suspect::story() const {
  std::vector<std::string_view> names;
  for (const Delivery& failure : failures) {
    if (failure.died) names.emplace_back(failure.backend->name);
  }
  return fmt::format(
      "{} stopped while they had request {}, which is refused for {} minutes; read their logs for the cause",
      fmt::join(names, " and "), wire::json_string(request_id), memory / 1min);
}

CrashSuspects::Signs* CrashSuspects::signs_of(const pool::Backend& backend) {
  const auto found = signs_.find(to_string(backend.url));
  return found == signs_.end() ? nullptr : &found->second;
}

bool CrashSuspects::still_counts(const Delivery& failure, Time now) {
  if (failure.died) return now - failure.ended_at < memory;
  const Signs* signs = signs_of(*failure.backend);
  return now - failure.ended_at < dying_time && signs != nullptr && signs->served < failure.ended_at;
}

CrashSuspects::Ruling CrashSuspects::rule_on(Hash request, const pool::Backend& next, Time now) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_request_.find(request);
  if (found == by_request_.end()) return {};
  Suspect& suspect = *found->second;
  if (now < suspect.barred_until) return {.barred = true};
  std::size_t may_have_ended = 0;
  const Delivery* unprobed = nullptr;
  for (Delivery& failure : suspect.failures) {
    if (!still_counts(failure, now)) continue;
    if (!failure.died) {
      const Signs& signs = *signs_of(*failure.backend);
      if (signs.outlived >= failure.ended_at && !std::exchange(failure.outlived, true)) ++suspect.survivals;
      if (failure.outlived || failure.backend->url == next.url) continue;
      if (unprobed == nullptr && signs.probed_at <= now - probe_pause) unprobed = &failure;
    }
    ++may_have_ended;
  }
  const bool proved_harmless = suspect.survivals >= deaths_max && suspect.deaths() == 0;
  if (may_have_ended < deaths_max || proved_harmless) return {};
  if (unprobed == nullptr) return {.must_wait = true};
  signs_of(*unprobed->backend)->probed_at = now;
  return {.must_wait = true, .to_probe = unprobed->backend};
}

void CrashSuspects::note_failure(Hash request, std::string_view request_id, Delivery failure) {
  const Time now = failure.ended_at;
  const std::scoped_lock lock(mutex_);
  if (!by_request_.contains(request)) {
    if (suspects_.size() >= suspects_max) {
      // A flood of plain errors must not push out what has ended engines.
      const auto harmless = std::ranges::find(suspects_, std::size_t{0}, &Suspect::deaths);
      erase(harmless == suspects_.end() ? suspects_.begin() : harmless);
    }
    by_request_[request] = suspects_.insert(suspects_.end(), {.request = request});
    any_ = true;
  }
  signs_[to_string(failure.backend->url)].failed_at = now;
  const auto suspect = by_request_.at(request);
  suspects_.splice(suspects_.end(), suspects_, suspect);
  suspect->request_id = request_id.substr(0, suspect_id_bytes_max);
  auto& failures = suspect->failures;
  std::erase_if(failures, [&](const Delivery& old) {
    return !still_counts(old, now) || (!old.died && old.backend->url == failure.backend->url);
  });
  if (failures.size() >= failures_kept_max) failures.erase(std::ranges::min_element(failures, {}, &Delivery::died));
  failures.push_back(std::move(failure));
  if (failures.back().died) convict_if_due(*suspect, now);
}

void CrashSuspects::note_served(Hash request, const Delivery& delivery) {
  const std::scoped_lock lock(mutex_);
  if (Signs* signs = signs_of(*delivery.backend)) signs->served = std::max(signs->served, delivery.sent_at);
  const auto found = by_request_.find(request);
  if (found == by_request_.end()) return;
  auto& failures = found->second->failures;
  std::erase_if(failures, [&](const Delivery& failure) { return failure.model == delivery.model; });
  if (failures.empty()) erase(found->second);
}

void CrashSuspects::note_alive(const pool::Backend& backend, Time asked_at) {
  const std::scoped_lock lock(mutex_);
  if (Signs* signs = signs_of(backend)) signs->outlived = std::max(signs->outlived, asked_at - dying_shows_after);
}

void CrashSuspects::note_death(const pool::Backend& backend, Time now) {
  if (!any()) return;
  const std::scoped_lock lock(mutex_);
  if (signs_of(backend) == nullptr) return;
  const auto is_there = [&](const Delivery& failure) { return failure.backend->url == backend.url; };
  for (Suspect& suspect : suspects_) {
    const auto failure = std::ranges::find_if(suspect.failures.rbegin(), suspect.failures.rend(), is_there);
    if (failure == suspect.failures.rend() || failure->died || !still_counts(*failure, now)) continue;
    failure->died = true;
    convict_if_due(suspect, now);
  }
}

void CrashSuspects::convict_if_due(Suspect& suspect, Time now) {
  if (suspect.deaths() < deaths_max) return;
  suspect.barred_until = now + memory;
  if (suspect.deaths() == deaths_max) telemetry::log(telemetry::Level::warning, "{}", suspect.story());
}

void CrashSuspects::expire(Time now) {
  const std::scoped_lock lock(mutex_);
  if (now - expired_at_ < 1s) return;
  expired_at_ = now;
  std::erase_if(signs_, [now](const auto& entry) { return now - entry.second.failed_at >= dying_time; });
  const auto counts = [&](const Delivery& failure) { return still_counts(failure, now); };
  for (auto next = suspects_.begin(); next != suspects_.end();) {
    const auto suspect = next++;
    if (now >= suspect->barred_until && std::ranges::none_of(suspect->failures, counts)) erase(suspect);
  }
}

std::string CrashSuspects::warning() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::pair<Duration, const Suspect*>> barred;
  for (const Suspect& suspect : suspects_) {
    if (suspect.deaths() >= deaths_max) barred.emplace_back(suspect.inconsistency(), &suspect);
  }
  if (barred.empty()) return "";
  if (barred.size() == 1) return barred.front().second->story();
  std::ranges::sort(barred, {}, [](const auto& each) { return each.first; });
  std::vector<std::string> ids;
  for (const auto& each : barred) {
    if (ids.size() < suspects_named_max) ids.push_back(wire::json_string(each.second->request_id));
  }
  return fmt::format(
      "{} requests were each on two replicas as they stopped, and are refused for {} minutes. The likeliest causes are "
      "{}; the log names them all, with their replicas",
      barred.size(), memory / 1min, fmt::join(ids, ", "));
}

void CrashSuspects::erase(Suspects::iterator suspect) {
  by_request_.erase(suspect->request);
  suspects_.erase(suspect);
  any_ = !suspects_.empty();
}

}  // namespace warmroute::runtime
