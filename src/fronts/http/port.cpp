#include "fronts/http/port.hpp"

#include <future>

#include "features/access/access.hpp"
#include "features/model_routing/model_routing.hpp"
#include "fronts/http/clients.hpp"
#include "fronts/http/http2_session.hpp"
#include "pipeline/http_upstream.hpp"
#include "pipeline/pipeline.hpp"

namespace warmroute::http {
namespace {

class Connection final : public net::ServerConnection {
 public:
  using ServerConnection::ServerConnection;

  void begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                   std::optional<std::uint64_t> length) override {
    if (features::may_refuse_credentials(status)) {
      ServerConnection::begin_reply(status, reason, features::without_own_fields(fields), length);
    } else {
      ServerConnection::begin_reply(status, reason, fields, length);
    }
  }
};

class HttpFront final : public pipeline::Front {
 public:
  HttpFront(Connection& connection, Clients::Entry& entry) : connection_(connection), entry_(entry) {}

  Hash count_against(const config::Tenant* tenant) override {
    if (tenant != nullptr) entry_.set_holder(tenant->id());
    return entry_.holder();
  }
  Task<Result<net::Body, net::Fault>> read_body(Hash holder) override { return connection_.read_body(holder); }
  void forgo_body() override {
    connection_.forgo_body();
    has_forgone_body_ = true;
  }
  bool take_slot() override { return entry_.take_slot(); }
  net::ServerConnection* connection() override { return &connection_; }

  [[nodiscard]] bool has_forgone_body() const { return has_forgone_body_; }

 private:
  Connection& connection_;
  Clients::Entry& entry_;
  bool has_forgone_body_ = false;
};

Task<> serve_client(std::shared_ptr<Worker> worker, Clients& clients, net::Descriptor descriptor) {
  Connection client(std::move(descriptor));
  if (!worker->snapshot()->settings->tls.cert_file.empty()) client.accept_tls(worker->runtime().client_port_tls());
  client.stream().offer_http2();
  Clients::Entry entry(clients, client, worker->snapshot()->settings->limits.connections_max);
  do {
    Request request(*worker, client);
    entry.begin_request(request);
    const auto head = co_await client.read_head(worker->server_limits());
    if (!client.request_began()) break;
    if (!head && client.unread_input().view().starts_with(Http2Session::preface_start)) {
      Http2Session session(worker, client, entry);
      co_await session.serve();
      co_return;
    }
    entry.set_holder(client.source());
    HttpFront front(client, entry);
    pipeline::HttpUpstream upstream(request);
    auto serving = head ? pipeline::serve(request, front, upstream) : pipeline::refuse(request, head.error());
    co_await serving;
    if (front.has_forgone_body()) co_await client.skip_body();
    entry.end_request();
  } while (client.reusable());
  entry.end_request();
  co_await client.close();
}

Task<> keep_tidy(std::shared_ptr<Worker> worker) { co_await worker->tidy(); }

}  // namespace

// The loop's tasks own the worker, so that its connections close while the loop still exists.
struct Port::Thread {
  explicit Thread(Capacity& capacity) : clients(capacity) {}

  Clients clients;
  net::Loop loop{"worker"};
  std::shared_ptr<Worker> worker;
};

Port::Port(runtime::Runtime& runtime, net::Listener listener, std::uint32_t threads)
    : shutter_(listener.shutter), capacity_(std::make_unique<Capacity>()) {
  for (std::uint32_t index = 0; index < threads; ++index) {
    Thread& thread = *threads_.emplace_back(std::make_unique<Thread>(*capacity_));
    thread.worker = std::make_shared<Worker>(runtime);
    thread.loop.spawn(keep_tidy(thread.worker));
    thread.loop.spawn(features::tend_routers(thread.worker));
    thread.loop.spawn(runtime.watch_lag("worker"));
  }
  threads_.front()->loop.spawn(accept(std::move(listener)));
}

Port::~Port() {
  for (auto& thread : threads_) thread->loop.stop();
}

void Port::end_keep_alive() { on_every_worker(&Clients::end_keep_alive); }

void Port::stop_accepting() {
  threads_.front()->loop.post([this] { shutter_->close(); });
  on_every_worker([](Clients&) {});  // so that later steps find every connection that was dealt
}

std::size_t Port::close_idle(Duration grace) {
  return on_every_worker([grace](Clients& clients) { clients.close_idle(grace); });
}

std::size_t Port::cut_off() { return on_every_worker(&Clients::cut_off); }

std::size_t Port::on_every_worker(const std::function<void(Clients&)>& step) {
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
Task<> Port::accept(net::Listener listener) {
  std::size_t dealt = 0;
  const std::function deal = [&](net::Descriptor client) {
    Thread& thread = *threads_[dealt++ % threads_.size()];
    thread.loop.spawn(serve_client(thread.worker, thread.clients, std::move(client)));
  };
  co_await net::accept_all(std::move(listener), deal);
}

}  // namespace warmroute::http
