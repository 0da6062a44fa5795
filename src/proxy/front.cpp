#include "proxy/front.hpp"

#include <future>

#include "proxy/clients.hpp"
#include "proxy/disclosure.hpp"
#include "proxy/exchange.hpp"
#include "proxy/worker.hpp"

namespace warmroute::proxy {
namespace {

net::Task<> serve_client(std::shared_ptr<Worker> worker, Clients& clients, net::Descriptor descriptor) {
  DiscreetConnection client(std::move(descriptor));
  if (!worker->snapshot()->settings->tls.cert_file.empty()) client.accept_tls(worker->runtime().client_port_tls());
  Clients::Entry entry(clients, client, worker->snapshot()->settings->limits.connections_max);
  do {
    Request request(*worker, client);
    Exchange exchange(request);
    entry.begin_request(request);
    co_await exchange.run(client, entry);
    entry.end_request();
  } while (client.reusable());
  co_await client.close();
}

net::Task<> keep_tidy(std::shared_ptr<Worker> worker) { co_await worker->tidy(); }

}  // namespace

// The loop's tasks own the worker, so that its connections close while the loop still exists.
struct Front::Thread {
  explicit Thread(Seats& seats) : clients(seats) {}

  Clients clients;
  net::Loop loop{"worker"};
  std::shared_ptr<Worker> worker;
};

Front::Front(runtime::Runtime& runtime, net::Listener listener, std::uint32_t threads)
    : shutter_(listener.shutter), seats_(std::make_unique<Seats>()) {
  const auto prefix_breakers = std::make_shared<PrefixBreakers>();
  for (std::uint32_t index = 0; index < threads; ++index) {
    Thread& thread = *threads_.emplace_back(std::make_unique<Thread>(*seats_));
    thread.worker = std::make_shared<Worker>(runtime, prefix_breakers);
    thread.loop.spawn(keep_tidy(thread.worker));
  }
  threads_.front()->loop.spawn(accept(std::move(listener)));
}

Front::~Front() {
  for (auto& thread : threads_) thread->loop.stop();
}

void Front::end_keep_alive() { on_every_worker(&Clients::end_keep_alive); }

void Front::stop_accepting() {
  threads_.front()->loop.post([this] { shutter_->close(); });
  on_every_worker([](Clients&) {});  // so that later steps find every connection that was dealt
}

std::size_t Front::close_idle(Duration grace) {
  return on_every_worker([grace](Clients& clients) { clients.close_idle(grace); });
}

std::size_t Front::cut_off() { return on_every_worker(&Clients::cut_off); }

std::size_t Front::on_every_worker(const std::function<void(Clients&)>& step) {
  std::size_t open = 0;
  for (auto& thread : threads_) {
    const auto count = std::make_shared<std::promise<std::size_t>>();
    auto counted = count->get_future();
    thread->loop.post([&step, &clients = thread->clients, count] {
      step(clients);
      count->set_value(clients.size());
    });
    open += counted.get();
  }
  return open;
}

// One acceptor deals evenly. SO_REUSEPORT would deal by hash, which is lopsided for a few long-lived connections.
net::Task<> Front::accept(net::Listener listener) {
  std::size_t dealt = 0;
  const std::function deal = [&](net::Descriptor client) {
    Thread& thread = *threads_[dealt++ % threads_.size()];
    thread.loop.spawn(serve_client(thread.worker, thread.clients, std::move(client)));
  };
  co_await net::accept_all(std::move(listener), deal);
}

}  // namespace warmroute::proxy
