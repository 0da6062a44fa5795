#include "proxy/front.hpp"

#include "proxy/exchange.hpp"
#include "proxy/worker.hpp"

namespace warmroute::proxy {
namespace {

net::Task<> serve_client(std::shared_ptr<Worker> worker, net::Descriptor descriptor) {
  net::ServerConnection client(std::move(descriptor));
  if (!worker->snapshot()->settings->tls.cert_file.empty()) client.accept_tls(worker->runtime().client_port_tls());
  do {
    Exchange exchange(*worker, client);
    co_await exchange.run();
  } while (client.reusable());
  co_await client.close();
}

net::Task<> keep_tidy(std::shared_ptr<Worker> worker) { co_await worker->tidy(); }

}  // namespace

// The loop's tasks own the worker, so that its connections close while the loop still exists.
struct Front::Thread {
  net::Loop loop{"worker"};
  std::shared_ptr<Worker> worker;
};

Front::Front(runtime::Runtime& runtime, net::Listener listener, std::uint32_t threads) {
  for (std::uint32_t index = 0; index < threads; ++index) {
    Thread& thread = *threads_.emplace_back(std::make_unique<Thread>());
    thread.worker = std::make_shared<Worker>(runtime);
    thread.loop.spawn(keep_tidy(thread.worker));
  }
  threads_.front()->loop.spawn(accept(std::move(listener)));
}

Front::~Front() {
  for (auto& thread : threads_) thread->loop.stop();
}

// One acceptor deals evenly. SO_REUSEPORT would deal by hash, which is lopsided for a few long-lived connections.
net::Task<> Front::accept(net::Listener listener) {
  net::Socket socket(std::move(listener.descriptor));
  std::size_t dealt = 0;
  const std::function deal = [&](net::Descriptor client) {
    Thread& thread = *threads_[dealt++ % threads_.size()];
    thread.loop.spawn(serve_client(thread.worker, std::move(client)));
  };
  co_await net::accept_all(socket, deal);
}

}  // namespace warmroute::proxy
