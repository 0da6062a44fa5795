#include "fronts/http/clients.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <unordered_map>

#include "request/request.hpp"
#include "telemetry/log.hpp"

namespace warmroute::http {
namespace {

constexpr std::size_t usual_connections_max = 100'000;
// Among fewer, a worker cannot tell who has most. The bound may be passed by so many for each worker.
constexpr std::size_t waiting_to_compare_min = 4;
constexpr Duration shedding_warning_interval = 1min;

// Each may need a second descriptor for its replica, and probes, logs and the admin port need some too.
std::size_t affordable_connections() {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  const std::size_t spare = std::min<std::size_t>(limit.rlim_cur / 4, 256);
  return std::min<std::size_t>((limit.rlim_cur - spare) / 2, usual_connections_max);
}

}  // namespace

Capacity::Capacity() : affordable(affordable_connections()) {}

Clients::Entry::Entry(Clients& clients, net::ServerConnection& connection, std::size_t connections_max)
    : clients_(clients) {
  Capacity& capacity = clients.capacity_;
  if (connections_max == 0) connections_max = capacity.affordable;
  capacity.requests.set_bytes_max(connections_max);
  if (++capacity.connections > connections_max) clients.shed();
  client_ = clients.waiting_.insert(clients.waiting_.end(), {.connection = &connection, .holder = connection.source()});
  if (!clients.keep_alive_) connection.end_keep_alive();
}

Clients::Entry::~Entry() {
  if (!client_->is_shed) --clients_.capacity_.connections;
  (slot_ || stream_slots_ > 0 || client_->is_shed ? clients_.kept_ : clients_.waiting_).erase(client_);
}

bool Clients::Entry::take_slot() {
  net::ByteBudget::Claim slot(&clients_.capacity_.requests, client_->holder);
  if (client_->is_shed || !slot.grow_to(1)) return false;
  slot_ = std::move(slot);
  clients_.kept_.splice(clients_.kept_.end(), clients_.waiting_, client_);
  return true;
}

void Clients::Entry::end_request() {
  client_->request = nullptr;
  client_->idle_since.reset();
  if (!slot_) return;  // a refused request does not make its connection any younger
  slot_.reset();
  clients_.waiting_.splice(clients_.waiting_.end(), clients_.kept_, client_);
}

void Clients::Entry::multiplex(Multiplexer* multiplexer) {
  client_->request = nullptr;
  client_->multiplexer = multiplexer;
  if (multiplexer != nullptr && !clients_.keep_alive_) multiplexer->end_keep_alive();
}

std::optional<net::ByteBudget::Claim> Clients::Entry::take_stream_slot(Hash holder) {
  net::ByteBudget::Claim slot(&clients_.capacity_.requests, holder);
  if (client_->is_shed || !slot.grow_to(1)) return std::nullopt;
  if (stream_slots_++ == 0) clients_.kept_.splice(clients_.kept_.end(), clients_.waiting_, client_);
  return slot;
}

void Clients::Entry::give_back_stream_slot() {
  client_->idle_since.reset();
  if (--stream_slots_ == 0) clients_.waiting_.splice(clients_.waiting_.end(), clients_.kept_, client_);
}

// Closes those that have waited longest, of the holders that have most. Several go at once, which pays for the count.
void Clients::shed() {
  if (waiting_.size() < waiting_to_compare_min) return;
  std::unordered_map<Hash, std::size_t> counts;
  std::size_t most = 0;
  for (const Client& client : waiting_) most = std::max(most, ++counts[client.holder]);
  std::size_t wanted = 1 + (waiting_.size() / 32);
  for (auto next = waiting_.begin(); next != waiting_.end() && wanted > 0;) {
    const auto client = next++;
    if (2 * counts[client->holder] <= most) continue;
    --wanted;
    --capacity_.connections;
    client->is_shed = true;
    client->connection->end_keep_alive();
    client->connection->interrupt();
    kept_.splice(kept_.end(), waiting_, client);
  }
  if (Clock::now() < quiet_until_) return;
  quiet_until_ = Clock::now() + shedding_warning_interval;
  telemetry::log(telemetry::Level::warning,
                 "the client port is full, so connections that are not being served get closed; raise "
                 "limits.connections, or the limit on file descriptors if that is 0");
}

void Clients::end_keep_alive() {
  keep_alive_ = false;
  for (const auto* list : {&waiting_, &kept_}) {
    for (const Client& client : *list) {
      client.connection->end_keep_alive();
      if (client.multiplexer != nullptr) client.multiplexer->end_keep_alive();
    }
  }
}

void Clients::close_idle(Duration grace) {
  const Time now = Clock::now();
  for (Client& client : waiting_) {
    if (client.multiplexer == nullptr && client.connection->request_began()) continue;
    if (!client.idle_since) client.idle_since = now;
    if (now - *client.idle_since < grace) continue;
    if (client.multiplexer != nullptr) {
      client.multiplexer->close_if_idle();
    } else {
      client.connection->stop_waiting();
    }
  }
}

void Clients::cut_off() {
  for (const auto* list : {&waiting_, &kept_}) {
    for (const Client& client : *list) {
      if (client.request != nullptr) client.request->cut_off();
      if (client.multiplexer != nullptr) client.multiplexer->cut_off();
    }
  }
}

}  // namespace warmroute::http
