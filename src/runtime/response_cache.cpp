#include "runtime/response_cache.hpp"

namespace warmroute::runtime {
namespace {

constexpr std::uint64_t largest_answers_that_fit = 8;

}  // namespace

void ResponseCache::configure(const config::Pool& settings) {
  const std::scoped_lock lock(mutex_);
  if (settings == settings_) return;
  settings_ = settings;
  bytes_max_ = settings.response_cache.ttl > Duration::zero() ? settings.response_cache.bytes_max : 0;
  entries_.clear();
  kept_.clear();
}

ResponseCache::Seat ResponseCache::join(const Key& key, bool fresh, const SharedAnswer::Wake& wake) {
  const std::scoped_lock lock(mutex_);
  erase_expired();
  if (const auto entry = entries_.find(key); entry != entries_.end()) {
    if (auto reader = fresh ? nullptr : SharedAnswer::Reader::join(entry->second.answer, wake)) {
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
  if (answer.charge(bytes) > bytes_max_ / largest_answers_that_fit) return false;
  if (*bytes_ <= bytes_max_) return true;
  const std::scoped_lock lock(mutex_);
  while (*bytes_ > bytes_max_ && !kept_.empty()) erase(entries_.find(kept_.front().key));
  return *bytes_ <= bytes_max_;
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

}  // namespace warmroute::runtime
