#include "core/units/fair_queue.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

namespace warmroute::core {
namespace {

// Of the work, while both classes wait.
constexpr double batch_share_min = 0.1;

}  // namespace

void FairQueue::configure(std::span<const Share> shares) {
  std::unordered_map<Hash, Lane> lanes;
  for (const Hash tenant : waiting_) lanes.insert(lanes_.extract(tenant));
  for (const Share& share : shares) {
    lanes.insert(lanes_.extract(share.tenant));
    Lane& lane = lanes[share.tenant];
    lane.units = share.units;
    lane.batch = share.batch;
  }
  lanes_ = std::move(lanes);
}

void FairQueue::catch_up(Lane& lane) const {
  if (!lane.waiters.empty()) return;
  std::optional<double> least;
  for (const Hash tenant : waiting_) {
    const Lane& other = lanes_.at(tenant);
    if (other.batch == lane.batch) least = std::min(least.value_or(other.progress), other.progress);
  }
  lane.progress = std::max(lane.progress, least.value_or(front_[lane.batch ? 1 : 0]));
}

void FairQueue::push(Hash tenant, Ticket ticket, Waiter waiter) {
  Lane& lane = lanes_[tenant];
  catch_up(lane);
  if (lane.waiters.empty()) waiting_.push_back(tenant);
  lane.waiting_bytes += waiter.body_bytes;
  lane.waiters.emplace(ticket, waiter);
}

FairQueue::Waiter FairQueue::erase(Hash tenant, Ticket ticket) {
  Lane& lane = lanes_[tenant];
  const Waiter waiter = lane.waiters.extract(ticket).mapped();
  lane.waiting_bytes -= waiter.body_bytes;
  if (lane.waiters.empty()) std::erase(waiting_, tenant);
  return waiter;
}

void FairQueue::start(Hash tenant, double weighted_tokens) {
  Lane& lane = lanes_[tenant];
  catch_up(lane);
  double& front = front_[lane.batch ? 1 : 0];
  front = std::max(front, lane.progress);
  lane.progress += weighted_tokens / lane.units;
  if (lane.batch) {
    batch_debt_ = std::min(batch_debt_, 0.0) + weighted_tokens;
  } else {
    credit_batch(weighted_tokens);
  }
}

void FairQueue::credit_batch(double interactive_tokens) {
  if (batch_is_due() || std::ranges::none_of(waiting_, [this](Hash tenant) { return is_batch(tenant); })) return;
  batch_debt_ -= interactive_tokens * batch_share_min / (1 - batch_share_min);
}

bool FairQueue::is_batch(Hash tenant) const {
  const auto lane = lanes_.find(tenant);
  return lane != lanes_.end() && lane->second.batch;
}

void FairQueue::correct(Hash tenant, double weighted_tokens) {
  Lane& lane = lanes_[tenant];
  lane.progress += weighted_tokens / lane.units;
  if (!lane.batch) credit_batch(weighted_tokens);
}

std::span<const Hash> FairQueue::order() {
  order_ = waiting_;
  std::ranges::sort(order_, {}, [this](Hash tenant) {
    const Lane& lane = lanes_[tenant];
    return std::tuple(lane.batch != batch_is_due(), lane.progress, lane.waiters.begin()->first);
  });
  return order_;
}

std::optional<Ticket> FairQueue::displaced_by(const Fingerprint& prompt, const QueueLimits& limits) {
  if (limits.requests_max == 0 || prompt.body_bytes > limits.bytes_max) return std::nullopt;
  const auto taken = [&limits](const Lane& lane, std::size_t more_requests, std::uint64_t more_bytes) {
    return std::max(static_cast<double>(lane.waiters.size() + more_requests) / limits.requests_max,
                    static_cast<double>(lane.waiting_bytes + more_bytes) / static_cast<double>(limits.bytes_max)) /
           lane.units;
  };
  double most = taken(lanes_[prompt.tenant], 1, prompt.body_bytes);
  std::optional<Ticket> newest;
  for (const Hash tenant : waiting_) {
    const Lane& lane = lanes_[tenant];
    if (taken(lane, 0, 0) <= most) continue;
    most = taken(lane, 0, 0);
    newest = lane.waiters.rbegin()->first;
  }
  return newest;
}

std::size_t FairQueue::waiting(Hash tenant) const {
  const auto lane = lanes_.find(tenant);
  return lane == lanes_.end() ? 0 : lane->second.waiters.size();
}

double FairQueue::waiting_tokens() const {
  double sum = 0;
  for (const Hash tenant : waiting_) {
    for (const auto& entry : lanes_.at(tenant).waiters) sum += entry.second.weighted_tokens;
  }
  return sum;
}

}  // namespace warmroute::core
