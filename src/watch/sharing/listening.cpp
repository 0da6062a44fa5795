// The thread of a Link that plays what Redis has kept, and then what the other gateways tell.

#include <algorithm>

#include "watch/sharing/batch_format.hpp"
#include "watch/sharing/link.hpp"

namespace warmroute::watch {
namespace {

constexpr Duration listening_retry_interval = 250ms;
constexpr Duration replicas_patience = 30s;

constexpr std::size_t mebibyte = std::size_t{1} << 20U;
// Several hundred long prompts, which is more than a replica's cache holds.
constexpr std::size_t kept_bytes_per_replica = mebibyte;
constexpr std::size_t kept_bytes_min = 16 * mebibyte;
constexpr std::size_t kept_bytes_max = 512 * mebibyte;

std::size_t kept_bytes_of(Topic topic, std::size_t replicas) {
  if (topic == Topic::owners) return kept_bytes_min;
  return std::clamp(replicas * kept_bytes_per_replica, kept_bytes_min, kept_bytes_max);
}

}  // namespace

void Link::listen(const std::stop_token& stop) {
  // Updates on replicas that discovery has yet to find would be wasted.
  {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, stop, replicas_patience, [this] { return replicas_ > 0; });
  }
  Store store(settings_, self_);
  Positions positions{"0", "0"};
  for (bool caught_up = false; !stop.stop_requested();) {
    const auto ready = store.refresh();
    const auto entries = ready ? store.read(positions, /*wait=*/caught_up) : ready.error();
    set_trouble(listening_trouble_, entries ? Result<>() : entries.error());
    if (!entries) {
      pause(stop, listening_retry_interval);
      continue;
    }
    take_in(*entries, store.epoch());
    if (caught_up || entries->size() >= Store::entries_per_read_max) continue;
    {
      const std::scoped_lock lock(mutex_);
      status_.caught_up = caught_up = true;
    }
    report();
  }
}

void Link::take_in(const std::vector<Store::Entry>& entries, Time epoch) {
  const auto snapshot = runtime_.snapshot();
  const auto& pools = snapshot->directory.pools();
  std::optional<Duration> lag;
  const auto hear = [&](Topic topic, const std::string& bytes) {
    if (topic == Topic::owners) {
      const auto notes = decode_owners(bytes);
      if (!notes) return false;
      for (const auto& note : *notes) runtime_.owners().hear(note, snapshot->settings->limits.stored_responses_max);
      return true;
    }
    const auto batch = decode_update(bytes, epoch);
    if (!batch || batch->update.events.empty()) return false;
    const auto pool = std::ranges::find(pools, batch->pool, [](const auto& each) { return hash_bytes(each->name); });
    if (const auto unknown_replica = pool == pools.end() ? batch->pool : pool::hear(**pool, batch->update)) {
      const std::scoped_lock lock(mutex_);
      if (status_.caught_up) unknown_replicas_.note(*unknown_replica, Clock::now());
    }
    lag = std::max(Clock::now() - batch->update.events.front().at, Duration());
    return true;
  };

  for (const Store::Entry& entry : entries) {
    const bool readable = entry.own || (entry.bytes && hear(entry.topic, *entry.bytes));
    const std::scoped_lock lock(mutex_);
    retention_.at(static_cast<std::size_t>(entry.topic))
        .note(entry.id, entry.stored_bytes, kept_bytes_of(entry.topic, replicas_));
    status_.received_bytes += entry.stored_bytes;
    // What was kept from before may be old, or from before a change of the secret.
    if (!status_.caught_up) continue;
    status_.lag = lag.value_or(status_.lag);
    if (readable) continue;
    ++status_.unreadable_batches;
    unreadable_at_ = Clock::now();
  }
}

}  // namespace warmroute::watch
