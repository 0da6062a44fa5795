#include "core/admission/waiting_room.hpp"

#include <utility>

namespace warmroute::core {
namespace {

constexpr Duration look_interval = 10ms;

}  // namespace

void WaitingRoom::add(Ticket ticket, Held held) {
  if (entries_.empty()) {
    due_ = 0;
    looked_at_ = held.turn.arrived_at;
  }
  body_bytes_ += held.prompt.body_bytes;
  by_model_[held.prompt.model][held.prompt.tenant].insert(ticket);
  entries_.emplace(ticket, std::move(held));
}

WaitingRoom::Held WaitingRoom::take(Ticket ticket) {
  Held held = std::move(entries_.extract(ticket).mapped());
  body_bytes_ -= held.prompt.body_bytes;
  auto& by_tenant = by_model_.at(held.prompt.model);
  by_tenant.at(held.prompt.tenant).erase(ticket);
  if (by_tenant.at(held.prompt.tenant).empty()) by_tenant.erase(held.prompt.tenant);
  if (by_tenant.empty()) by_model_.erase(held.prompt.model);
  return held;
}

// Those who came together would fall due together, and empty the caches. So they go at the least even pace that gets
// each in on time.
bool WaitingRoom::look(Duration wait_max, Time now) {
  if (entries_.empty() || now < looked_at_ + look_interval) return false;
  const double seconds = to_seconds(now - std::exchange(looked_at_, now));
  double ahead = 0;
  double per_second = 0;
  for (const auto& [ticket, held] : entries_) {
    const double seconds_left = std::max(to_seconds(held.turn.arrived_at + wait_max - now), seconds);
    per_second = std::max(per_second, ahead++ / seconds_left);
  }
  due_ += per_second * seconds;
  return true;
}

std::optional<Ticket> WaitingRoom::overdue(Duration wait_max, Time now) const {
  return entries_.empty() || longest_wait(now) < wait_max ? std::nullopt : std::optional(entries_.begin()->first);
}

std::vector<Ticket> WaitingRoom::next_in_line(const Rank& rank) const {
  std::vector<Ticket> line;
  line.reserve(by_model_.size());
  const auto order = [&](const auto& lane) { return std::pair(rank(lane.first), *lane.second.begin()); };
  for (const auto& [model, by_tenant] : by_model_) {
    line.push_back(*std::ranges::min_element(by_tenant, {}, order)->second.begin());
  }
  std::ranges::sort(line);
  return line;
}

Duration WaitingRoom::longest_wait(Time now) const {
  return entries_.empty() ? Duration::zero() : now - entries_.begin()->second.turn.arrived_at;
}

}  // namespace warmroute::core
