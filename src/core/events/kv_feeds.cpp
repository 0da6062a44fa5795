#include "core/events/kv_feeds.hpp"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <ranges>

#include "core/events/bindings.hpp"

namespace warmroute::core {

void KvFeeds::start(ReplicaId replica) {
  feeds_.resize(std::max<std::size_t>(feeds_.size(), replica + 1));
  if (!feeds_[replica]) ++count_;
  feeds_[replica] = std::make_unique<KvFeed>();
  set_bytes_max(bytes_max_);
}

void KvFeeds::stop(ReplicaId replica) {
  if (find(replica) == nullptr) return;
  feeds_[replica] = nullptr;
  --count_;
  set_bytes_max(bytes_max_);
}

void KvFeeds::set_bytes_max(std::size_t bytes_max) {
  bytes_max_ = bytes_max;
  for (const auto& feed : feeds_) {
    if (feed) feed->set_bytes_max(bytes_max / count_);
  }
}

std::span<const Reach> KvFeeds::correct(const Fingerprint& prompt, std::span<const Reach> estimates,
                                        const PrefixIndex& index, const Fleet& fleet, Time now) {
  reach_.assign(estimates.begin(), estimates.end());
  sightings_.assign(feeds_.size(), {});
  if (prompt.blocks.empty()) return reach_;
  boost::container::small_vector<BoundHead, 32> heads(feeds_.size());
  BoundHead longest;
  for (ReplicaId id = 0; id < feeds_.size(); ++id) {
    if (!feeds_[id]) continue;
    heads[id] = feeds_[id]->head_of(prompt);
    if (heads[id].bytes > longest.bytes) longest = heads[id];
  }
  // A feed that is not trusted still predicts, which is how it earns trust again.
  for (ReplicaId id = 0; id < feeds_.size(); ++id) {
    if (!feeds_[id]) continue;
    const Replica& replica = fleet[id];
    const KvFeed::Estimate estimate{
        .held_bytes = estimates[id].held_bytes,
        .running_bytes = index.running_bytes(id),
        .bytes_per_token = prompt.token_ids ? nominal_bytes_per_token : replica.learner.bytes_per_token(),
        .is_adapter =
            replica.adapters.known() && std::ranges::count(replica.models | std::views::drop(1), prompt.model) > 0};
    Sighting& sighting = sightings_[id] = feeds_[id]->look(prompt, heads[id], longest, estimate, now);
    sighting.known_bytes = std::max({sighting.credit_bytes, estimate.held_bytes, heads[id].bytes});
    if (sighting.from_events || sighting.credit_bytes > estimates[id].held_bytes) {
      if (feeds_[id]->state() == FeedState::live) reach_[id] = {sighting.credit_bytes, sighting.credit_bytes};
    }
  }
  return reach_;
}

std::optional<std::uint32_t> KvFeeds::sent(Ticket ticket, const Fingerprint& prompt, const Replica& replica) {
  KvFeed* feed = find(replica.id);
  if (feed == nullptr) return std::nullopt;
  const Sighting& sighting = sightings_[replica.id];
  feed->sent(ticket, prompt, sighting, prompt.token_ids ? nominal_bytes_per_token : replica.learner.bytes_per_token());
  return feed->state() == FeedState::live ? std::optional(sighting.cached_tokens) : std::nullopt;
}

}  // namespace warmroute::core
