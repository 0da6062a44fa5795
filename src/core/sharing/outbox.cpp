#include "core/sharing/outbox.hpp"

namespace warmroute::core {
namespace {

constexpr std::size_t news_events_max = 64;
constexpr std::size_t news_bytes_max = std::size_t{256} << 10U;

std::size_t bytes_of(const News::Event& event) {
  const auto* placed = std::get_if<News::Placed>(&event.what);
  return sizeof event + (placed == nullptr ? 0 : placed->prompt.blocks.size() * sizeof(Block));
}

}  // namespace

void Outbox::add(News::Event event) {
  bytes_ += bytes_of(event);
  events_.push_back(std::move(event));
  while (bytes_ > bytes_max) {
    pop();
    ++lost_events_;
    ++sequence_;
  }
}

News Outbox::take(GatewayId gateway) {
  News news{.gateway = gateway, .sequence = ++sequence_};
  const std::size_t bytes_before = bytes_;
  while (!empty() && news.events.size() < news_events_max && bytes_before - bytes_ < news_bytes_max) {
    news.events.push_back(pop());
  }
  news.more = !empty();
  return news;
}

News::Event Outbox::pop() {
  News::Event event = std::move(events_.front());
  events_.pop_front();
  bytes_ -= bytes_of(event);
  return event;
}

}  // namespace warmroute::core
