#include "runtime/crash_suspects.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "telemetry/log.hpp"
#include "wire/json_text.hpp"

namespace warmroute::runtime {
namespace {

// An engine that stops later than this after failing a request has another cause.
constexpr Duration dying_time = 15s;
constexpr Duration brief_bar = 5s;
constexpr std::size_t suspects_max = 8192;
constexpr std::size_t failures_kept_max = 4;
constexpr std::size_t suspect_id_bytes_max = 128;

bool still_counts(const CrashSuspects::Failure& failure, Time now) {
  return now - failure.at < (failure.died ? CrashSuspects::memory : dying_time);
}

}  // namespace

std::size_t CrashSuspects::Suspect::deaths() const {
  return static_cast<std::size_t>(std::ranges::count(failures, true, &Failure::died));
}

std::string CrashSuspects::Suspect::story() const {
  std::vector<std::string_view> names;
  for (const Failure& failure : failures) {
    if (failure.died) names.emplace_back(failure.backend->name);
  }
  return fmt::format(
      "{} stopped while they had request {}, which is refused for {} minutes; read their logs for the cause",
      fmt::join(names, " and "), wire::json_string(request_id), memory / 1min);
}

std::vector<CrashSuspects::Failure> CrashSuspects::failures_of(Hash request, Time now) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_request_.find(request);
  if (found == by_request_.end()) return {};
  auto failures = found->second->failures;
  std::erase_if(failures, [now](const Failure& failure) { return !still_counts(failure, now); });
  return failures;
}

bool CrashSuspects::is_barred(Hash request, Time now) const {
  const std::scoped_lock lock(mutex_);
  const auto found = by_request_.find(request);
  return found != by_request_.end() && now < found->second->barred_until;
}

void CrashSuspects::note_failure(Hash request, std::string_view request_id, Failure failure) {
  const Time now = failure.at;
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
  const auto suspect = by_request_.at(request);
  suspects_.splice(suspects_.end(), suspects_, suspect);
  suspect->request_id = request_id.substr(0, suspect_id_bytes_max);
  auto& failures = suspect->failures;
  std::erase_if(failures, [&](const Failure& old) {
    return !still_counts(old, now) || (!old.died && old.backend == failure.backend);
  });
  if (failures.size() >= failures_kept_max) {
    failures.erase(std::ranges::min_element(failures, {}, &Failure::died));
  }
  failures.push_back(std::move(failure));
  if (failures.back().died) convict_if_due(*suspect, now);
}

void CrashSuspects::bar_briefly(Hash request, Time now) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_request_.find(request);
  if (found != by_request_.end()) found->second->barred_until = std::max(found->second->barred_until, now + brief_bar);
}

void CrashSuspects::note_served(Hash request) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = by_request_.find(request); found != by_request_.end()) erase(found->second);
}

void CrashSuspects::note_death(const Backend& backend, Time now) {
  if (!any()) return;
  const std::scoped_lock lock(mutex_);
  for (Suspect& suspect : suspects_) {
    // The ranks of one server are one engine.
    const auto is_there = [&](const Failure& failure) { return failure.backend->url == backend.url; };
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
  if (!any()) return;
  const std::scoped_lock lock(mutex_);
  const auto counts = [now](const Failure& failure) { return still_counts(failure, now); };
  for (auto next = suspects_.begin(); next != suspects_.end();) {
    const auto suspect = next++;
    if (now >= suspect->barred_until && std::ranges::none_of(suspect->failures, counts)) erase(suspect);
  }
}

std::string CrashSuspects::warning() const {
  const std::scoped_lock lock(mutex_);
  const auto is_convicted = [](const Suspect& suspect) { return suspect.deaths() >= deaths_max; };
  const auto last = std::ranges::find_if(suspects_.rbegin(), suspects_.rend(), is_convicted);
  if (last == suspects_.rend()) return "";
  const auto others = std::ranges::count_if(suspects_, is_convicted) - 1;
  return last->story() + (others > 0 ? fmt::format(". The log names {} more", others) : "");
}

void CrashSuspects::erase(Suspects::iterator suspect) {
  by_request_.erase(suspect->request);
  suspects_.erase(suspect);
  any_ = !suspects_.empty();
}

}  // namespace warmroute::runtime
