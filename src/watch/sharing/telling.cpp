// The thread of a Link that tells the other gateways, and keeps track of who they are.

#include <algorithm>

#include "watch/sharing/batch_format.hpp"
#include "watch/sharing/link.hpp"

namespace warmroute::watch {
namespace {

constexpr Duration check_in_interval = 1s;
constexpr Duration telling_retry_interval = 250ms;
// By then the others have given us up too.
constexpr Duration alone_after = 5s;
// When Redis has restarted, whoever is back first would otherwise take itself for the oldest, and the others for dead.
constexpr Duration reunion_time = 1500ms;
constexpr std::size_t owners_per_batch_max = 4096;

}  // namespace

void Link::tell(const std::stop_token& stop) {
  Store store(settings_, self_);
  bool sound = false;
  while (!stop.stop_requested()) {
    auto result = store.refresh();
    // A gateway that cannot tell of its requests' ends must not seem to be there.
    if (result && !sound && !unsent_.empty()) result = send_updates(store, {});
    if (result && (!sound || Clock::now() >= checked_in_at_ + check_in_interval)) result = check_in(store);
    if (result) result = send_updates(store, core::PeerUpdate::interval);
    set_trouble(telling_trouble_, result);
    sound = static_cast<bool>(result);
    if (sound) continue;
    first_since_ = never;
    troubled_at_ = Clock::now();
    if (Clock::now() >= checked_in_at_ + alone_after) follow({});
    pause(stop, telling_retry_interval);
  }
  if (sound && send_updates(store, {})) std::ignore = store.check_in(Store::Presence::gone);
}

// The longest-serving gateway does the warming. While Redis is down, each keeps the role that it had.
Result<> Link::check_in(Store& store) {
  const bool serving = runtime_.stage() == runtime::Stage::serving;
  auto members = store.check_in(serving ? Store::Presence::serving : Store::Presence::leaving);
  if (!members) return members.error();
  checked_in_at_ = Clock::now();
  const bool first = !members->serving.empty() && members->serving.front() == self_;
  first_since_ = first ? std::min(first_since_, checked_in_at_) : never;
  warms_ = first && (warms_ || checked_in_at_ - first_since_ >= reunion_time);
  if (checked_in_at_ < troubled_at_ + reunion_time) {
    for (const auto& earlier : {members_.serving, members_.leaving}) {
      std::ranges::copy_if(earlier, std::back_inserter(members->leaving),
                           [&](core::GatewayId id) { return std::ranges::count(members->leaving, id) == 0; });
    }
  }
  follow(*members);
  return {};
}

void Link::follow(const Store::Members& members) {
  members_ = members;
  std::uint64_t lost_events = 0;
  std::size_t replicas = 0;
  for (const auto snapshot = runtime_.snapshot(); const auto& pool : snapshot->directory.pools()) {
    lost_events += pool::share_with(*pool, self_, members.serving, members.leaving);  // a reload may have added it
    pool->warming.set_standby(!warms_);
    replicas += pool->members.backends().size();
  }
  {
    const std::scoped_lock lock(mutex_);
    status_.gateways = std::max<std::uint32_t>(1, members.serving.size());
    status_.warms = warms_;
    replicas_ = replicas;
    status_.lost_events = std::max(status_.lost_events, lost_events);
  }
  report();
}

// A pool has one batch under way at a time, so that the others can tell a repeat by its number.
Result<> Link::send_updates(Store& store, Duration patience) {
  for (const Time end = Clock::now() + check_in_interval; Clock::now() < end; patience = {}) {
    bool more = !unsent_.empty();
    if (unsent_.empty()) {
      const auto notes = runtime_.owners().take_update(patience);
      for (std::span rest = notes; !rest.empty();) {
        const auto part = rest.first(std::min(rest.size(), owners_per_batch_max));
        unsent_.push_back({.topic = Topic::owners, .bytes = encode_owners(part)});
        rest = rest.subspan(part.size());
      }
      for (const auto snapshot = runtime_.snapshot(); const auto& pool : snapshot->directory.pools()) {
        auto update = pool::take_update(*pool);
        if (!update) continue;
        more = more || update->more;
        unsent_.push_back(
            {.bytes = encode_update({.pool = hash_bytes(pool->name), .update = std::move(*update)}, store.epoch())});
      }
    }
    if (unsent_.empty()) break;
    std::unique_lock lock(mutex_);
    const Positions oldest_kept{retention_[0].oldest_kept(), retention_[1].oldest_kept()};
    lock.unlock();
    if (auto sent = store.append(unsent_, oldest_kept); !sent) return sent;
    lock.lock();
    for (const Store::Batch& batch : std::exchange(unsent_, {})) status_.sent_bytes += batch.bytes.size();
    if (!more) break;
  }
  return {};
}

}  // namespace warmroute::watch
