#include "pool/response_cache.hpp"

#include <algorithm>

namespace warmroute::pool {
namespace {

constexpr std::uint64_t largest_answers_that_fit = 8;
constexpr std::uint64_t relay_window_bytes = std::uint64_t{256} << 10U;

}  // namespace

void ResponseCache::configure(const config::Pool& settings) {
  const std::scoped_lock lock(mutex_);
  if (settings == settings_) return;
  settings_ = settings;
  bytes_max_ = settings.response_cache.ttl > Duration::zero() ? settings.response_cache.bytes_max : 0;
  entries_.clear();
  kept_.clear();
}

ResponseCache::Share ResponseCache::join(const Key& key, bool fresh, const SharedAnswer::Wake& wake) {
  const std::scoped_lock lock(mutex_);
  erase_expired();
  if (const auto entry = entries_.find(key); entry != entries_.end()) {
    // With no memory to hold a reply, its callers would all have to read at one pace.
    const bool may_share = !kept_.empty() || *bytes_ + window_bytes() <= bytes_max_;
    if (auto reader = fresh || !may_share ? nullptr : SharedAnswer::Reader::join(entry->second.answer, wake)) {
      ++(reader->kept_at() ? counts_.hits : counts_.shared);
      return {.reader = std::move(reader), .to_write = nullptr};
    }
    erase(entry);
  }
  ++counts_.misses;
  const auto answer = std::make_shared<SharedAnswer>(bytes_);
  entries_[key].answer = answer;
  return {.reader = SharedAnswer::Reader::join(answer, wake), .to_write = answer};
}

bool ResponseCache::charge(SharedAnswer& answer, std::uint64_t bytes) {
  const std::uint64_t held = answer.charged_bytes();
  if (held + bytes <= bytes_max_ / largest_answers_that_fit && take_room(answer, bytes)) return true;
  // Some slack, if there is room for it, lets its readers go at different paces.
  if (const std::uint64_t window = window_bytes(); held < window) take_room(answer, window - held);
  return false;
}

std::uint64_t ResponseCache::window_bytes() const { return std::min(relay_window_bytes, bytes_max_ / 4); }

bool ResponseCache::take_room(SharedAnswer& answer, std::uint64_t bytes) {
  for (std::uint64_t used = *bytes_;;) {
    if (used + bytes <= bytes_max_) {
      if (bytes_->compare_exchange_weak(used, used + bytes)) break;
      continue;
    }
    const std::scoped_lock lock(mutex_);
    if (kept_.empty()) return false;
    erase(entries_.find(kept_.front().key));
    used = *bytes_;
  }
  answer.charge(bytes);
  return true;
}

void ResponseCache::keep(const Key& key, SharedAnswer& answer, std::string_view last_bytes) {
  const std::scoped_lock lock(mutex_);
  const Time now = Clock::now();
  answer.keep(last_bytes, now);
  const auto entry = entries_.find(key);
  if (entry == entries_.end() || entry->second.answer.get() != &answer) return;
  entry->second.kept = kept_.insert(kept_.end(), {.key = key, .at = now});
}

void ResponseCache::forget(const Key& key, const SharedAnswer& answer) {
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find(key);
  if (entry != entries_.end() && entry->second.answer.get() == &answer) erase(entry);
}

void ResponseCache::expire() {
  if (!enabled()) return;
  const std::scoped_lock lock(mutex_);
  erase_expired();
}

std::optional<ResponseCacheStatus> ResponseCache::status() const {
  if (!enabled()) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  ResponseCacheStatus status = counts_;
  status.answers = kept_.size();
  status.bytes = *bytes_;
  return status;
}

void ResponseCache::erase(Entries::iterator entry) {
  if (const auto kept = entry->second.kept) kept_.erase(*kept);
  entries_.erase(entry);
}

void ResponseCache::erase_expired() {
  const Time limit = Clock::now() - settings_.response_cache.ttl;
  while (!kept_.empty() && kept_.front().at <= limit) erase(entries_.find(kept_.front().key));
}

}  // namespace warmroute::pool
