#include "core/admission/queue_order.hpp"

#include <algorithm>

namespace warmroute::core {
namespace {

constexpr std::size_t passed_max = 256;  // bounds the work for one place

}  // namespace

void QueueOrder::admit_waiting(Dispatcher& dispatcher, Time now) {
  for (bool has_placed = true; has_placed;) {
    Pick pick(*this, dispatcher, now);
    for (const auto& [ticket, entry] : queue_.entries()) {
      if (!pick.consider(ticket)) break;
    }
    has_placed = pick.place();
  }
}

bool QueueOrder::Pick::consider(Ticket ticket) {
  const WaitQueue::Entry& entry = order_.queue_[ticket];
  const std::string& model = entry.prompt.model;
  if (std::ranges::count(full_models_, model) > 0) return true;
  const bool is_ordinary = dispatcher_.is_ordinary(ticket);
  const bool is_gathered = is_ordinary && gathered_for_ != nullptr && *gathered_for_ == model;
  const auto availability = is_gathered ? Availability::room : dispatcher_.gather_for(ticket, now_);
  gathered_for_ = is_ordinary && availability == Availability::room ? &model : nullptr;
  if (availability == Availability::full) {
    if (is_ordinary) full_models_.emplace_back(model);
    return !is_ordinary || order_.fleet_.serving(entry.prompt).size() < order_.fleet_.active().size();
  }
  const std::vector<ReplicaId>& homes = entry.homes.replicas;
  if (availability == Availability::room && homes.empty() && !picked_) dispatcher_.find_homes(ticket, now_);
  // One that any replica will do for goes only in its turn, or such requests would take every place.
  const bool is_its_turn = entry.overtakes_left == 0 || now_ >= entry.due_at || (homes.empty() && passed_.empty());
  if (availability == Availability::nobody || is_its_turn || has_open_home(entry)) {
    picked_ = ticket;
    return false;
  }
  // It gets the place if no later one is at home there.
  if (!picked_ && now_ >= entry.homes.awaited_until) picked_ = ticket;
  passed_.push_back(ticket);
  return passed_.size() < passed_max;
}

bool QueueOrder::Pick::place() {
  if (!picked_) return false;
  for (const Ticket ticket : passed_) {
    if (ticket < *picked_) --order_.queue_[ticket].overtakes_left;
  }
  const auto availability = dispatcher_.gather_for(*picked_, now_);
  if (availability == Availability::full) return false;
  // A policy that weighs costs would move it to spare a wait. But a saturated pool gains only by hits.
  if (const WaitQueue::Entry& entry = order_.queue_[*picked_]; has_open_home(entry)) {
    std::erase_if(dispatcher_.candidates(), [&](const Candidate& each) {
      return std::ranges::count(entry.homes.replicas, each.id) == 0 || !order_.has_room(each.id, now_);
    });
  }
  dispatcher_.end_wait(*picked_, availability, now_);
  return true;
}

bool QueueOrder::Pick::is_open(ReplicaId replica) const {
  return std::ranges::binary_search(dispatcher_.candidates(), replica, {}, &Candidate::id) &&
         order_.has_room(replica, now_);
}

bool QueueOrder::Pick::has_open_home(const WaitQueue::Entry& entry) const {
  return std::ranges::any_of(entry.homes.replicas, [this](ReplicaId id) { return is_open(id); });
}

}  // namespace warmroute::core
