#include "fronts/envoy/grpc_server.hpp"

#include <grpc/grpc.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <thread>
#include <vector>

namespace warmroute::envoy {
namespace {

// Envoy passes on what one read has brought, which its buffers bound: 1 MiB unless it is told otherwise.
constexpr int message_bytes_max = 16 << 20;
constexpr int ping_interval_ms = 30'000;
constexpr unsigned certificate_check_seconds = 2;

class Reactor final : public grpc::ServerGenericBidiReactor, public Rpc {
 public:
  // What is started before the constructor has returned, gRPC holds back until then.
  Reactor(grpc::GenericCallbackServerContext& context, const GrpcServer::Accept& accept) : context_(context) {
    notify_ = accept(*this);
  }

  [[nodiscard]] const std::string& method() const override { return context_.method(); }
  void start_read() override { StartRead(&incoming_); }
  void start_write(const std::string& message) override {
    const grpc::Slice slice(message);
    outgoing_ = grpc::ByteBuffer(&slice, 1);
    StartWrite(&outgoing_);
  }
  void cancel() override { context_.TryCancel(); }
  void finish(const RpcStatus& status) override {
    Finish(grpc::Status(static_cast<grpc::StatusCode>(status.code), status.message));
  }

 private:
  void OnReadDone(bool ok) override {
    std::vector<grpc::Slice> slices;
    if (!ok || !incoming_.Dump(&slices).ok()) {
      notify_({.kind = RpcEvent::Kind::ended});
      return;
    }
    RpcEvent event{.kind = RpcEvent::Kind::read};
    event.message.reserve(incoming_.Length());
    for (const auto& slice : slices) event.message.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    incoming_.Clear();
    notify_(std::move(event));
  }
  void OnWriteDone(bool ok) override { notify_({.kind = ok ? RpcEvent::Kind::written : RpcEvent::Kind::cancelled}); }
  void OnCancel() override { notify_({.kind = RpcEvent::Kind::cancelled}); }
  void OnDone() override { delete this; }

  grpc::GenericCallbackServerContext& context_;
  GrpcServer::Notify notify_;
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
};

std::shared_ptr<grpc::ServerCredentials> credentials_for(const TlsSettings& tls) {
  if (tls.cert_file.empty()) return grpc::InsecureServerCredentials();
  grpc::experimental::TlsServerCredentialsOptions options(
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(tls.key_file, tls.cert_file, tls.ca_file,
                                                                           certificate_check_seconds));
  options.watch_identity_key_cert_pairs();
  if (!tls.ca_file.empty()) {
    options.watch_root_certs();
    options.set_cert_request_type(GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  }
  return grpc::experimental::TlsServerCredentials(options);
}

// It is handed its connections, so that the listening socket is ours to pass on in a takeover.
class Server final : public GrpcServer, private grpc::CallbackGenericService {
 public:
  Server(const TlsSettings& tls, Accept accept) : accept_(std::move(accept)) {
    grpc::ServerBuilder builder;
    builder.RegisterCallbackGenericService(this);
    builder.SetMaxReceiveMessageSize(message_bytes_max);
    // Windows that grow with the link would let gRPC hold megabytes for each call that we do not read.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    // Pings free the leases of a proxy that has vanished. It may send its own as often as it likes.
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, ping_interval_ms);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    acceptor_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD, credentials_for(tls));
    server_ = builder.BuildAndStart();
  }

  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() override {
    if (!server_) return;
    go_away();
    grpc_server_cancel_all_calls(server_->c_server());
    shutting_down_.join();
  }

  [[nodiscard]] bool has_started() const { return server_ != nullptr; }

  void adopt(net::Descriptor connection) override {
    const int on = 1;
    ::setsockopt(connection.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters parameters;
    parameters.fd = connection.release();
    acceptor_->HandleNewConnection(&parameters);
  }

  void go_away() override {
    if (!shutting_down_.joinable()) shutting_down_ = std::thread([this] { server_->Shutdown(); });
  }

 private:
  grpc::ServerGenericBidiReactor* CreateReactor(grpc::GenericCallbackServerContext* context) override {
    return new Reactor(*context, accept_);
  }

  Accept accept_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> acceptor_;
  std::unique_ptr<grpc::Server> server_;
  std::thread shutting_down_;
};

}  // namespace

Result<std::unique_ptr<GrpcServer>> GrpcServer::start(const TlsSettings& tls, Accept accept) {
  auto server = std::make_unique<Server>(tls, std::move(accept));
  if (!server->has_started()) return Error{"gRPC did not start; its own message is above"};
  return std::unique_ptr<GrpcServer>(std::move(server));
}

}  // namespace warmroute::envoy
