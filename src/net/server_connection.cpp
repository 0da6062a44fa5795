#include "net/server_connection.hpp"

#include <fmt/compile.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <list>

#include <arpa/inet.h>
#include "net/loop.hpp"

namespace warmroute::net {
namespace {

constexpr std::uint64_t skipped_bytes_max = std::uint64_t{1} << 20U;

// Its four or sixteen bytes. Empty if the peer has gone.
std::string address_of_peer(int descriptor) {
  union {
    sockaddr any;
    sockaddr_in v4;
    sockaddr_in6 v6;
  } peer{.v6 = {}};
  socklen_t size = sizeof peer;
  if (::getpeername(descriptor, &peer.any, &size) != 0) return {};
  if (peer.any.sa_family == AF_INET) return {reinterpret_cast<const char*>(&peer.v4.sin_addr), sizeof(in_addr)};
  const std::string address(reinterpret_cast<const char*>(&peer.v6.sin6_addr), sizeof(in6_addr));
  return IN6_IS_ADDR_V4MAPPED(&peer.v6.sin6_addr) ? address.substr(12) : address;
}

bool expects_continue(const Head& request) {
  return request.http11 && equals_ignoring_case(request.fields.find("expect").value_or(""), "100-continue");
}

// A connection's place among those of a plain server, which are in the order of their last requests.
class Place {
 public:
  using Line = std::list<Place*>;

  Place(ServerConnection& client, std::shared_ptr<Line> line, std::size_t places_max)
      : client_(client), line_(std::move(line)), at_(line_->insert(line_->end(), this)) {
    if (line_->size() > places_max) line_->front()->give_up();
  }
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() {
    if (at_) line_->erase(*at_);
  }

  void renew() {
    if (at_) line_->splice(line_->end(), *line_, *at_);
  }

 private:
  void give_up() {
    if (at_) line_->erase(*at_);
    at_.reset();
    client_.end_keep_alive();
    client_.interrupt();
  }

  ServerConnection& client_;
  std::shared_ptr<Line> line_;
  std::optional<Line::iterator> at_;
};

Task<> serve_connection(Descriptor descriptor, Handler handler, ServerLimits limits, std::shared_ptr<Place::Line> line,
                        std::size_t connections_max) {
  ServerConnection client(std::move(descriptor));
  Place place(client, std::move(line), connections_max);
  do {
    const auto head = co_await client.read_head(limits);
    Result<Body, Fault> body;
    if (head) {
      body = co_await client.read_body();
    } else {
      body = head.error();
    }
    if (body) {
      place.renew();
      co_await handler(client, body->bytes.view());
    } else if (client.request_began()) {
      std::ignore = co_await client.reply(refusal_status(body.error()), "text/plain", to_string(body.error()));
    }
  } while (client.reusable());
  co_await client.close();
}

}  // namespace

ServerConnection::ServerConnection(Descriptor descriptor) : stream_(Socket(std::move(descriptor))) {
  std::string bytes = address_of_peer(stream_.socket().descriptor());
  source_ = hash_bytes(std::string_view(bytes).substr(0, 8));
  if (bytes.empty()) bytes.resize(sizeof(in_addr));
  std::array<char, INET6_ADDRSTRLEN> text{};
  ::inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(), text.data(), text.size());
  address_ = text.data();
}

Task<Status> ServerConnection::read_head(const ServerLimits& limits) {
  on_hangup(nullptr);
  limits_ = &limits;
  head_sent_ = keep_alive_ = reply_complete_ = ends_by_closing_ = false;
  const Time deadline =
      Clock::now() + (std::exchange(first_request_, false) ? limits.head_timeout : limits.idle_timeout);
  return reader_.read_head(Parser::Expect::request, limits.head_bytes_max, deadline, limits.head_timeout);
}

Task<Result<Body, Fault>> ServerConnection::read_body(Hash holder) {
  const ServerLimits& limits = *limits_;
  if (!reader_.done() && request().content_length <= limits.body.bytes_max && expects_continue(request())) {
    const Pieces go_on{"HTTP/1.1 100 Continue\r\n\r\n"};
    const auto sent = co_await stream_.write(go_on, limits.write_patience);
    if (!sent) co_return sent.error();
  }
  auto body = co_await reader_.read_whole_body(limits.body, holder);
  keep_alive_ = body && request().keep_alive;
  reader_.park();
  co_return body;
}

void ServerConnection::forgo_body() {
  const Head& head = request();
  const bool is_skippable = !head.chunked && head.content_length <= skipped_bytes_max && !expects_continue(head);
  keep_alive_ = head.keep_alive && (reader_.done() || is_skippable);
}

Task<> ServerConnection::skip_body() {
  const Time deadline = Clock::now() + limits_->head_timeout;
  while (reusable() && !reader_.done()) {
    keep_alive_ = static_cast<bool>(reader_.take_body());
    if (!keep_alive_ || reader_.done()) break;
    const auto received = co_await reader_.receive(deadline);
    keep_alive_ = static_cast<bool>(received);
  }
  reader_.park();
}

Task<Status> Replier::reply(unsigned status, std::string_view content_type, std::string_view body,
                            std::string_view fields) {
  std::string all_fields(fields);
  append_field(all_fields, "content-type", content_type);
  begin_reply(status, reason_phrase(status), all_fields, body.size());
  return write_last(body);
}

void ServerConnection::begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                                   std::optional<std::uint64_t> length) {
  const bool has_body = request().method != "HEAD" && status != 204 && status != 304;
  const bool chunked = has_body && !length && request().http11;
  framing_ = has_body ? Framing::as_is : Framing::no_body;
  if (chunked) framing_ = Framing::chunked;
  ends_by_closing_ = has_body && !length && !chunked;
  keep_alive_ = keep_alive_ && !ends_by_closing_ && !winding_down_;

  head_sent_ = false;
  reply_head_.assign("HTTP/1.1 ").append(fmt::format_int(status).c_str()).append(" ").append(reason).append("\r\n");
  reply_head_.append(fields);
  if (length) append_field(reply_head_, "content-length", fmt::format_int(*length).c_str());
  if (chunked) append_field(reply_head_, "transfer-encoding", "chunked");
  if (!keep_alive_ || !request().http11) append_field(reply_head_, "connection", keep_alive_ ? "keep-alive" : "close");
  reply_head_.append("\r\n");
}

Task<Status> ServerConnection::write_last(std::string_view piece) {
  const auto sent = co_await stream_.write(frame(piece, true), limits_->write_patience);
  reply_complete_ = static_cast<bool>(sent);
  co_return sent;
}

bool ServerConnection::write_now(std::string_view piece) {
  Pieces pieces = frame(piece, false);
  const auto all = stream_.write_now(pieces);
  return all && *all;
}

Pieces ServerConnection::frame(std::string_view piece, bool last) {
  const std::string_view head = std::exchange(head_sent_, true) ? std::string_view() : reply_head_;
  if (framing_ == Framing::no_body) return {head};
  if (framing_ == Framing::as_is) return {head, piece};
  if (piece.empty()) return {head, last ? "0\r\n\r\n" : ""};
  const char* end = fmt::format_to(chunk_header_.data(), FMT_COMPILE("{:x}\r\n"), piece.size());
  return {head, std::string_view(chunk_header_.data(), end), piece, last ? "\r\n0\r\n\r\n" : "\r\n"};
}

Task<Status> ServerConnection::switch_to_websocket(std::string fields) {
  on_hangup(nullptr);
  head_sent_ = true;
  keep_alive_ = false;
  const Pieces head{"HTTP/1.1 101 Switching Protocols\r\n", upgrade_fields, fields, line_end};
  co_return co_await stream_.write(head, limits_->write_patience);
}

void ServerConnection::stop_waiting() {
  if (!stream_.socket().has_input()) stream_.socket().interrupt();
}

Task<> ServerConnection::close() {
  on_hangup(nullptr);
  if (reply_complete_) {
    co_await stream_.close_gently();
  } else if (ends_by_closing_) {
    // An orderly close would pass for the end of this reply, so reset the connection.
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    ::setsockopt(stream_.socket().descriptor(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  } else {
    stream_.say_goodbye();
  }
}

unsigned refusal_status(Fault fault) {
  switch (fault) {
    case Fault::timed_out: return 408;
    case Fault::body_too_large: return 413;
    case Fault::head_too_large: return 431;
    case Fault::interrupted:
    case Fault::no_memory_for_body: return 503;
    default: return 400;
  }
}

Task<> serve(Listener listener, Handler handler, ServerLimits limits, std::size_t connections_max) {
  const auto line = std::make_shared<Place::Line>();
  const std::function accepted = [&](Descriptor client) {
    spawn(serve_connection(std::move(client), handler, limits, line, connections_max));
  };
  co_await accept_all(std::move(listener), accepted);
}

}  // namespace warmroute::net
