#include "net/client_connection.hpp"

namespace warmroute::net {
namespace {

constexpr std::size_t reply_head_bytes_max = std::size_t{64} << 10U;
constexpr Duration reply_head_patience = 60s;
// A connection in steady use is spared the system call that looks for late bytes.
constexpr Duration unchecked_idle_max = 5ms;

}  // namespace

Task<Status> ClientConnection::exchange(std::span<const std::string_view> body, Time deadline) {
  const auto expect = head_.starts_with("HEAD ") ? Parser::Expect::reply_without_body : Parser::Expect::reply;
  // Until the server says something, a connection that has lain idle may turn out to have been given up.
  bool in_doubt = std::exchange(answered_, false);
  sent_whole_ = false;
  unsent_.assign(1, head_);
  unsent_.insert(unsent_.end(), body.begin(), body.end());
  for (;; in_doubt = false) {
    if (!sent_whole_ && !reader_.has_unread_input()) {
      const auto sent = co_await send(deadline);
      // A server may refuse a request and close before it has read the body. Its answer is still there to read.
      if (!sent && sent.error() != Fault::closed) co_return sent;
    }
    const auto read = co_await reader_.read_head(expect, reply_head_bytes_max, deadline, reply_head_patience);
    stale_ = in_doubt && (read ? reader_.head().status == 408 : read.error() == Fault::closed && !reader_.began());
    if (stale_) co_return Fault::closed;
    answered_ = read && reader_.head().status >= 200;
    const bool has_switched = read && reader_.head().status == 101 && head_.find(upgrade_fields) != std::string::npos;
    if (!read || answered_ || has_switched) co_return read;
    if (Clock::now() >= deadline) co_return Fault::timed_out;
  }
}

// Stops early if the server speaks first.
Task<Status> ClientConnection::send(Time deadline) {
  for (;;) {
    const auto all = stream_.write_now(unsent_);
    if (!all) co_return all.error();
    sent_whole_ = *all;
    if (sent_whole_) co_return Status{};
    const auto ready = co_await stream_.wait_to_write_or_read(deadline);
    if (!ready || stream_.has_input()) co_return ready;
  }
}

bool ClientConnection::reusable() {
  return answered_ && sent_whole_ && reader_.done() && reader_.head().keep_alive && !reader_.has_unread_input() &&
         !stream_.has_buffered_input() && !stream_.socket().interrupted();
}

Origin::Origin(const Url& url, OriginLimits limits, std::shared_ptr<TlsContext> tls)
    : base_path_(url.base_path),
      host_(to_string(url.address)),
      limits_(limits),
      dialer_(url.address),
      tls_(tls ? std::move(tls) : tls_context_for(url, {})) {}

void Origin::begin_head(std::string& head, std::string_view method, std::string_view target) const {
  head.assign(method).append(" ").append(base_path_).append(target).append(" HTTP/1.1\r\n");
  append_field(head, "Host", host_);
}

Origin::Connection Origin::take_idle(Time now) {
  close_expired(now);
  while (!idle_.empty()) {
    auto connection = std::move(idle_.back());
    idle_.pop_back();
    // Whatever came while it was idle answers no request of ours.
    if (now - connection->idle_since_ <= unchecked_idle_max || !connection->stream_.has_input()) return connection;
    ++lost_connections_;
  }
  return nullptr;
}

Task<Result<Origin::Connection, Fault>> Origin::connect() {
  auto stream = co_await dialer_.connect(Clock::now() + limits_.connect_timeout);
  if (!stream) co_return stream.error();
  if (tls_) {
    const auto secured = co_await stream->connect_tls(*tls_, dialer_.host(), Clock::now() + limits_.connect_timeout);
    if (!secured) co_return secured.error();
  }
  co_return std::make_unique<ClientConnection>(std::move(*stream));
}

void Origin::give_back(Connection connection, Time now) {
  if (!connection->reusable()) return;
  connection->reader_.park();
  connection->idle_since_ = now;
  idle_.push_back(std::move(connection));
}

std::shared_ptr<const Witness> Origin::witness() {
  if (idle_.empty()) return nullptr;
  ClientConnection& last = *idle_.back();
  if (!last.witness_) last.witness_ = std::make_shared<Witness>(last.stream_.socket().descriptor());
  return last.witness_;
}

void Origin::close_expired(Time now) {
  while (!idle_.empty() && now - idle_.front()->idle_since_ >= limits_.idle_timeout) idle_.pop_front();
}

Task<Result<Origin::Connection, Fault>> Origin::open(const Fetch& call) {
  std::string head;
  begin_head(head, call.method, call.target);
  head.append(call.fields);
  if (call.method != "GET") append_field(head, "Content-Length", std::to_string(call.body.size()));
  head.append("\r\n");

  for (auto connection = take_idle(Clock::now());; connection = nullptr) {
    if (!connection) {
      auto fresh = co_await connect();
      if (!fresh) co_return fresh;
      connection = std::move(*fresh);
    }
    connection->next_head() = head;
    const auto answered = co_await connection->exchange(std::span(&call.body, 1), call.deadline);
    if (answered) co_return connection;
    if (!connection->proved_stale()) co_return answered.error();
    ++lost_connections_;
  }
}

Task<Result<Origin::Reply, Fault>> Origin::fetch(const Fetch& call, std::size_t body_bytes_max) {
  auto connection = co_await open(call);
  if (!connection) co_return connection.error();
  MessageReader& reader = (*connection)->reply();
  Reply reply{.status = reader.head().status};
  for (;;) {
    const auto piece = reader.take_body();
    if (!piece) co_return piece.error();
    if (reply.body.append(*piece).size() > body_bytes_max) co_return Fault::body_too_large;
    if (reader.done()) break;
    const auto received = co_await reader.receive(call.deadline);
    if (!received) co_return received.error();
  }
  give_back(std::move(*connection), Clock::now());
  co_return reply;
}

}  // namespace warmroute::net
