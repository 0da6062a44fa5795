#include "runtime/kept/records.hpp"

#include <algorithm>
#include <tuple>

namespace warmroute::runtime {
namespace {

constexpr std::size_t records_per_step = 512;

std::uint64_t end_of(std::chrono::seconds lifetime) { return unix_milliseconds() + (lifetime / 1ms); }

}  // namespace

std::uint64_t unix_milliseconds() { return std::chrono::system_clock::now().time_since_epoch() / 1ms; }

void Records::put(const std::string& key, std::string value, std::chrono::seconds lifetime) {
  const std::scoped_lock lock(mutex_);
  const auto known = held_.find(key);
  const std::uint64_t stamp = std::max(unix_milliseconds(), known == held_.end() ? 0 : known->second.record.stamp + 1);
  store({.key = key, .stamp = stamp, .expires = end_of(lifetime), .value = std::move(value)}, std::nullopt);
}

void Records::prolong(Record record, std::chrono::seconds lifetime) {
  const std::scoped_lock lock(mutex_);
  const auto known = held_.find(record.key);
  if (known == held_.end() || known->second.record != record) return;
  record.expires = end_of(lifetime);
  store(std::move(record), std::nullopt);
}

bool Records::merge(Record record, Place from) {
  const auto rank = [](const Record& each) { return std::tie(each.stamp, each.expires, each.value); };
  const std::scoped_lock lock(mutex_);
  const auto known = held_.find(record.key);
  if (known == held_.end() || rank(known->second.record) < rank(record)) {
    if (record.expires > unix_milliseconds()) store(std::move(record), from);
    return true;
  }
  return known->second.record == record;
}

void Records::store(Record record, std::optional<Place> from) {
  for (const Place place : {Place::journal, Place::redis}) {
    auto& unsent = unsent_.at(static_cast<std::size_t>(place));
    if (unsent && place != from) unsent->insert(record.key);
  }
  Held& held = held_[record.key];
  held = {.record = std::move(record), .heard_at = Clock::now()};
  if (held_.size() <= records_max) return;
  const auto oldest = held_.lower_bound(std::string(use_prefix));
  const auto dropped = oldest == held_.end() ? held_.begin() : oldest;
  for (auto& unsent : unsent_) {
    if (unsent) unsent->erase(dropped->first);
  }
  held_.erase(dropped);
}

void Records::expire() {
  const std::uint64_t now = unix_milliseconds();
  const std::scoped_lock lock(mutex_);
  std::erase_if(held_, [now](const auto& entry) { return entry.second.record.expires <= now; });
  for (auto& unsent : unsent_) {
    if (unsent) std::erase_if(*unsent, [this](const std::string& key) { return !held_.contains(key); });
  }
}

std::optional<Record> Records::find(const std::string& key) const {
  const std::scoped_lock lock(mutex_);
  const auto known = held_.find(key);
  return known == held_.end() ? std::nullopt : std::optional(known->second.record);
}

void Records::for_each(const std::string& prefix, const std::function<void(const Held&)>& visit,
                       const std::string& first_key) const {
  for (std::string next = std::max(prefix, first_key);;) {
    std::vector<Held> some;
    {
      const std::scoped_lock lock(mutex_);
      for (auto each = held_.lower_bound(next);
           each != held_.end() && each->first.starts_with(prefix) && some.size() < records_per_step; ++each) {
        some.push_back(each->second);
      }
    }
    std::ranges::for_each(some, visit);
    if (some.size() < records_per_step) return;
    next = some.back().record.key + '\0';
  }
}

bool Records::is_full() const {
  const std::scoped_lock lock(mutex_);
  return held_.size() >= records_max;
}

void Records::set_open(Place place, bool open) {
  const std::scoped_lock lock(mutex_);
  unsent_.at(static_cast<std::size_t>(place)) = open ? std::optional(std::set<std::string>()) : std::nullopt;
}

void Records::mark_unsent(Place place, const std::string& key) {
  const std::scoped_lock lock(mutex_);
  if (auto& unsent = unsent_.at(static_cast<std::size_t>(place))) unsent->insert(key);
}

std::vector<Record> Records::take_unsent(Place place, std::size_t count_max) {
  const std::scoped_lock lock(mutex_);
  std::vector<Record> records;
  auto& unsent = unsent_.at(static_cast<std::size_t>(place));
  for (; unsent && !unsent->empty() && records.size() < count_max; unsent->erase(unsent->begin())) {
    if (const auto known = held_.find(*unsent->begin()); known != held_.end()) records.push_back(known->second.record);
  }
  return records;
}

void Records::set_in_touch(bool in_touch) {
  const std::scoped_lock lock(mutex_);
  in_touch_since_ = in_touch ? std::optional(in_touch_since_.value_or(Clock::now())) : std::nullopt;
}

std::optional<Time> Records::in_touch_since() const {
  const std::scoped_lock lock(mutex_);
  return in_touch_since_;
}

}  // namespace warmroute::runtime
