#include "fronts/envoy/picker.hpp"

#include <algorithm>
#include <atomic>
#include <boost/intrusive/list.hpp>
#include <future>

#include "fronts/envoy/envoy_upstream.hpp"
#include "fronts/envoy/gaps.hpp"
#include "fronts/envoy/health.hpp"
#include "pipeline/pipeline.hpp"
#include "telemetry/log.hpp"

namespace warmroute::envoy {
namespace {

constexpr std::string_view process_method = "/envoy.service.ext_proc.v3.ExternalProcessor/Process";
constexpr Duration gaps_interval = 1s;
constexpr unsigned default_threads_max = 4;

// gRPC's own threads do about half of the work.
unsigned default_threads() { return std::clamp(std::thread::hardware_concurrency() / 2, 1U, default_threads_max); }

// An idle worker would otherwise keep the pools of old settings in memory.
Task<> follow_settings(Worker& worker, bool warns) {
  for (;;) {
    const auto& snapshot = worker.snapshot();
    if (warns) warn_of_gaps(*snapshot);
    co_await net::sleep_for(gaps_interval);
  }
}

// One request that Envoy shows us.
// NOLINTNEXTLINE(misc-multiple-inheritance): the second is only a list's hook
class Pick final : public pipeline::Front,
                   public boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Pick(Worker& worker, Addresses& addresses, Channel& channel)
      : envoy_(channel, worker.server_limits()),
        request_(worker, envoy_),
        upstream_(request_, envoy_, channel, addresses) {
    request_.waits.interrupt = [&channel] { channel.interrupt(); };
  }

  Task<> run() {
    const auto head = co_await envoy_.read_head();
    if (!head) {
      note_if_gone(request_, head.error());
      co_await pipeline::refuse(request_, head.error());
    } else if (!envoy_.is_full_duplex()) {
      auto refusing = pipeline::refuse(request_, wrong_body_mode());
      co_await refusing;
    } else {
      co_await pipeline::serve(request_, *this, upstream_);
    }
  }

  Task<Result<net::Body, net::Fault>> read_body(Hash holder) override {
    auto body = co_await envoy_.read_body(holder);
    if (!body) note_if_gone(request_, body.error());
    co_return body;
  }

  void cut_off() { request_.cut_off(); }

 private:
  EnvoyClient envoy_;
  Request request_;
  EnvoyUpstream upstream_;
};

// gRPC's threads only post to these loops. A call stays on one, as a client's connection does in the proxy.
class GrpcPicker final : public Picker {
 public:
  GrpcPicker(runtime::Runtime& runtime, std::function<bool()> is_ready)
      : is_ready_(std::move(is_ready)), addresses_(runtime) {
    const std::uint32_t asked = runtime.snapshot()->settings->threads;
    for (unsigned left = asked == 0 ? default_threads() : asked; left > 0; --left) {
      Thread& thread = *threads_.emplace_back(std::make_unique<Thread>(runtime));
      thread.loop.spawn(follow_settings(thread.worker, /*warns=*/threads_.size() == 1));
      thread.loop.spawn(runtime.watch_lag("picker"));
    }
  }

  GrpcPicker(const GrpcPicker&) = delete;
  GrpcPicker& operator=(const GrpcPicker&) = delete;
  ~GrpcPicker() override {
    if (server_) stop_accepting();
    server_ = nullptr;  // it waits for the loops to finish their calls
    for (auto& thread : threads_) thread->loop.stop();
  }

  Result<> serve(const TlsSettings& tls, net::Listener listener) {
    auto server = GrpcServer::start(tls, [this](Rpc& rpc) { return deal(rpc); });
    if (!server) return server.error();
    server_ = std::move(*server);
    shutter_ = listener.shutter;
    threads_.front()->loop.spawn(accept(std::move(listener)));
    return {};
  }

  void stop_accepting() override {
    std::promise<void> closed;
    threads_.front()->loop.post([this, &closed] {
      accepting_ = false;
      shutter_->close();
      closed.set_value();
    });
    closed.get_future().wait();
    server_->go_away();
  }

  [[nodiscard]] std::size_t open_calls() const override { return open_calls_; }

  void cut_off() override {
    for (auto& thread : threads_) {
      thread->loop.post([&open = thread->open] { std::ranges::for_each(open, &Pick::cut_off); });
    }
  }

 private:
  struct Thread {
    explicit Thread(runtime::Runtime& runtime) : worker(runtime) {}

    Worker worker;
    boost::intrusive::list<Pick, boost::intrusive::constant_time_size<false>> open;
    net::Loop loop{"picker"};
  };

  Task<> accept(net::Listener listener) {
    const std::function adopt = [this](net::Descriptor connection) {
      if (accepting_) server_->adopt(std::move(connection));
    };
    if (accepting_) co_await net::accept_all(std::move(listener), adopt);
  }

  GrpcServer::Notify deal(Rpc& rpc) {
    ++open_calls_;
    Thread& thread = *threads_[dealt_++ % threads_.size()];
    // However its task ends, a channel leaves the count.
    std::shared_ptr<Channel> channel(new Channel(rpc, thread.loop), [this](const Channel* ended) {
      delete ended;
      --open_calls_;
    });
    auto notify = channel->notifier();
    thread.loop.spawn(answer(thread, std::move(channel)));
    return notify;
  }

  Task<> answer(Thread& thread, std::shared_ptr<Channel> dealt) {
    const auto channel = std::move(dealt);
    if (channel->method() == process_method) {
      Pick pick(thread.worker, addresses_, *channel);
      thread.open.push_back(pick);
      co_await pick.run();
    } else if (channel->method() == health_method) {
      co_await answer_health(*channel, is_ready_);
    } else {
      channel->set_status({RpcStatus::Code::unimplemented, "this port serves ext_proc's Process and Health's Check"});
    }
  }

  std::function<bool()> is_ready_;
  Addresses addresses_;
  std::atomic<std::size_t> dealt_ = 0;
  std::atomic<std::size_t> open_calls_ = 0;
  bool accepting_ = true;  // belongs to the first loop
  std::shared_ptr<net::Shutter> shutter_;
  std::vector<std::unique_ptr<Thread>> threads_;
  std::unique_ptr<GrpcServer> server_;
};

}  // namespace

Result<std::unique_ptr<Picker>> Picker::start(runtime::Runtime& runtime, net::Listener listener,
                                              std::function<bool()> is_ready) {
  const TlsSettings tls = runtime.snapshot()->settings->endpoint_picker.tls;
  if (!tls.cert_file.empty()) {
    // gRPC would start without a usable certificate, and fail every handshake.
    const auto usable = net::TlsContext(net::TlsRole::server).refresh(tls);
    if (!usable) return Error{"endpoint_picker.tls: " + usable.error().message};
  }
  const HostPort address = listener.address;
  auto picker = std::make_unique<GrpcPicker>(runtime, std::move(is_ready));
  if (const auto serving = picker->serve(tls, std::move(listener)); !serving) return serving.error();
  telemetry::log(telemetry::Level::info, "picking endpoints for Envoy on {}{}", to_string(address),
                 tls.cert_file.empty() ? "" : " over TLS");
  return std::unique_ptr<Picker>(std::move(picker));
}

}  // namespace warmroute::envoy
