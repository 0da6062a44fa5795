#include "watch/sharing/redis.hpp"

#ifdef WARMROUTE_REDIS
#include <fmt/core.h>
#include <hiredis/hiredis.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <system_error>
#endif

namespace warmroute::watch {

const Redis::Reply& Redis::Reply::operator[](std::size_t index) const {
  static const Reply none;
  return index < items.size() ? items[index] : none;
}

#ifdef WARMROUTE_REDIS

namespace {

constexpr timeval redis_patience{.tv_sec = 2, .tv_usec = 0};
constexpr int reply_depth_max = 8;
constexpr std::size_t redis_reply_bytes_max = std::size_t{1} << 30U;

using RawReply = std::unique_ptr<redisReply, void (*)(void*)>;

Redis::Reply copy_of(const redisReply& reply, int depth) {  // NOLINT(misc-no-recursion): its depth is bounded
  Redis::Reply copy;
  if (reply.str != nullptr) copy.text.assign(reply.str, reply.len);
  if (reply.type == REDIS_REPLY_INTEGER) copy.text = std::to_string(reply.integer);
  if (reply.type != REDIS_REPLY_ARRAY || depth == reply_depth_max) return copy;
  for (const redisReply* item : std::span(reply.element, reply.elements))
    copy.items.push_back(copy_of(*item, depth + 1));
  return copy;
}

bool is_address(const std::string& host) {
  return host.find(':') != std::string::npos || host.find_first_not_of("0123456789.") == std::string::npos;
}

bool is_for(X509* certificate, const std::string& host) {
  if (certificate == nullptr) return false;
  if (is_address(host)) return X509_check_ip_asc(certificate, host.c_str(), 0) == 1;
  return X509_check_host(certificate, host.data(), host.size(), X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, nullptr) == 1;
}

}  // namespace

// hiredis connects and reads replies. Its TLS is not in every release, so the bytes are carried here.
struct Redis::Channel {
  Result<> shake_hands(const net::TlsContext& tls, const std::string& host, const std::string& other_name) {
    const auto trust = tls.current();
    if (trust) ssl.reset(SSL_new(trust.get()));
    if (!ssl || SSL_set_fd(ssl.get(), context->fd) != 1) return Error{"TLS cannot start: " + tls.trouble()};
    std::string name = is_address(host) ? other_name : host;
    if (!is_address(name)) SSL_ctrl(ssl.get(), SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, name.data());
    forget_errors();
    const bool connected = SSL_connect(ssl.get()) == 1;
    const bool verifies = SSL_get_verify_mode(ssl.get()) != SSL_VERIFY_NONE;
    if (const auto verdict = SSL_get_verify_result(ssl.get()); verifies && verdict != X509_V_OK) {
      return Error{fmt::format("its certificate is not trusted: {}; give its CA in shared_state.tls.ca_file",
                               X509_verify_cert_error_string(verdict))};
    }
    if (!connected) return Error{failure().message + " in the TLS handshake; if it has no TLS, write redis://"};
    X509* certificate = SSL_get0_peer_certificate(ssl.get());
    if (!verifies || is_for(certificate, host) || is_for(certificate, other_name)) return {};
    return Error{fmt::format("its certificate is not for {}; use a name that it has", host)};
  }

  Result<> write(std::string_view bytes) const {
    while (!bytes.empty()) {
      forget_errors();
      const int size = static_cast<int>(std::min<std::size_t>(bytes.size(), 1U << 20U));
      const auto count =
          ssl ? SSL_write(ssl.get(), bytes.data(), size) : ::send(context->fd, bytes.data(), size, MSG_NOSIGNAL);
      if (count <= 0 && errno != EINTR) return failure();
      if (count > 0) bytes.remove_prefix(count);
    }
    return {};
  }

  Result<RawReply> read() {
    std::array<char, 16384> chunk{};
    for (std::size_t total = 0; total < redis_reply_bytes_max;) {
      void* answer = nullptr;
      if (redisReaderGetReply(context->reader, &answer) != REDIS_OK) {
        return Error{std::string(static_cast<const char*>(context->reader->errstr)) + tls_hint()};
      }
      has_answered = has_answered || answer != nullptr;
      if (answer != nullptr) return RawReply(static_cast<redisReply*>(answer), freeReplyObject);
      forget_errors();
      const auto count =
          ssl ? SSL_read(ssl.get(), chunk.data(), chunk.size()) : ::recv(context->fd, chunk.data(), chunk.size(), 0);
      if (count <= 0 && errno == EINTR) continue;
      if (count <= 0) return Error{failure().message + (errno == EAGAIN ? "" : tls_hint())};
      redisReaderFeed(context->reader, chunk.data(), count);
      total += count;
    }
    return Error{"its reply is over 1 GiB"};
  }

  static void forget_errors() {
    ERR_clear_error();
    errno = 0;
  }

  static Error failure() {
    if (const char* reason = ERR_reason_error_string(ERR_peek_error())) return {reason};
    if (errno == EAGAIN) return {"it has not answered for 2 s"};
    return {errno == 0 ? "it has closed the connection" : std::generic_category().message(errno)};
  }

  [[nodiscard]] std::string tls_hint() const { return ssl || has_answered ? "" : "; if it has TLS, write rediss://"; }

  std::unique_ptr<redisContext, void (*)(redisContext*)> context{nullptr, redisFree};
  std::unique_ptr<SSL, void (*)(SSL*)> ssl{nullptr, SSL_free};
  bool has_answered = false;
};

Result<Redis> Redis::connect(const HostPort& address, const net::TlsContext* tls, const std::string& other_name) {
  Redis redis;
  redis.channel_ = std::make_shared<Channel>();
  auto& context = redis.channel_->context;
  context.reset(redisConnectWithTimeout(address.host.c_str(), address.port, redis_patience));
  if (!context) return Error{"out of memory"};
  if (context->err != 0 || redisSetTimeout(context.get(), redis_patience) != REDIS_OK) {
    return Error{static_cast<const char*>(context->errstr)};
  }
  if (tls == nullptr) return redis;
  const auto secured = redis.channel_->shake_hands(*tls, address.host, other_name);
  if (!secured) return secured.error();
  return redis;
}

Result<std::vector<Redis::Reply>> Redis::send(std::span<const Command> commands) {
  refusal_.clear();
  std::string bytes;
  for (const Command& command : commands) {
    bytes += fmt::format("*{}\r\n", command.size());
    for (const std::string& word : command)
      bytes.append(fmt::format("${}\r\n", word.size())).append(word).append("\r\n");
  }
  if (const auto written = channel_->write(bytes); !written) return written.error();
  std::vector<Reply> replies;
  for (const Command& command : commands) {
    const auto reply = channel_->read();
    if (!reply) return reply.error();
    replies.push_back(copy_of(**reply, 0));
    if ((*reply)->type != REDIS_REPLY_ERROR) continue;
    // A server that does not know a command repeats its arguments, which may be a password or a key.
    const std::string& text = replies.back().text;
    refusal_ = text.substr(0, std::min<std::size_t>(text.find(", with args"), 300));
    return Error{"it answers " + command.front() + " with: " + refusal_};
  }
  return replies;
}

#else

Result<Redis> Redis::connect(const HostPort& /*address*/, const net::TlsContext* /*tls*/,
                             const std::string& /*other_name*/) {
  return Error{"this warmroute was built without Redis"};
}

Result<std::vector<Redis::Reply>> Redis::send(std::span<const Command> /*commands*/) { return Error{"not connected"}; }

#endif

}  // namespace warmroute::watch
