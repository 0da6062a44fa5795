#include "net/tls_session.hpp"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <new>

namespace warmroute::net {
namespace {

int send_without_signal(BIO* bio, const char* bytes, int size) {
  BIO_clear_retry_flags(bio);
  const int descriptor = *static_cast<const int*>(BIO_get_data(bio));
  const auto count = ::send(descriptor, bytes, static_cast<std::size_t>(size), MSG_NOSIGNAL);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) BIO_set_retry_write(bio);
  return static_cast<int>(count);
}

// OpenSSL's own writer raises SIGPIPE.
const BIO_METHOD* writer_method() {
  static BIO_METHOD* const method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "send");
    BIO_meth_set_write(made, send_without_signal);
    BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
    return made;
  }();
  return method;
}

bool expect_host(SSL* ssl, std::string host) {
  if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host.c_str()) == 1) return true;
  if (host.ends_with('.')) host.pop_back();  // certificates and SNI leave it out
  SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
  return !host.empty() && SSL_set_tlsext_host_name(ssl, host.c_str()) == 1 && SSL_set1_host(ssl, host.c_str()) == 1;
}

Fault certificate_fault(long verdict) {
  switch (verdict) {
    case X509_V_ERR_HOSTNAME_MISMATCH:
    case X509_V_ERR_IP_ADDRESS_MISMATCH: return Fault::tls_wrong_host;
    case X509_V_ERR_CERT_HAS_EXPIRED:
    case X509_V_ERR_CERT_NOT_YET_VALID: return Fault::tls_expired;
    default: return Fault::tls_untrusted;
  }
}

Fault protocol_fault(const SSL* ssl, int reason) {
  switch (reason) {
    case SSL_R_UNEXPECTED_EOF_WHILE_READING: return Fault::closed;
    case SSL_R_CERTIFICATE_VERIFY_FAILED: return certificate_fault(SSL_get_verify_result(ssl));
    case SSL_R_WRONG_VERSION_NUMBER:
    case SSL_R_PACKET_LENGTH_TOO_LONG: return Fault::tls_not_spoken;
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN: return Fault::tls_rejected;
    default: return Fault::tls_failed;
  }
}

}  // namespace

TlsSession::TlsSession(const TlsContext& context, int descriptor, const std::string& host)
    : ssl_(SSL_new(context.current().get()), SSL_free), descriptor_(descriptor) {
  SSL* ssl = ssl_.get();
  if (ssl != nullptr) SSL_set_bio(ssl, BIO_new_socket(descriptor, BIO_NOCLOSE), BIO_new(writer_method()));
  if (ssl == nullptr || SSL_get_rbio(ssl) == nullptr || SSL_get_wbio(ssl) == nullptr ||
      (!host.empty() && !expect_host(ssl, host))) {
    broken_ = true;
    read_fault_ = Fault::tls_failed;
    return;
  }
  BIO_set_data(SSL_get_wbio(ssl), &descriptor_);
  BIO_set_init(SSL_get_wbio(ssl), 1);
  (host.empty() ? SSL_set_accept_state : SSL_set_connect_state)(ssl);
}

// A server says goodbye only when asked to, since that could make a broken reply look whole.
// The context's choice of a protocol looks at this.
void TlsSession::offer_http2() {
  if (ssl_) SSL_set_app_data(ssl_.get(), this);
}

TlsSession::~TlsSession() {
  if (!broken_ && SSL_is_server(ssl_.get()) == 0) say_goodbye();
}

std::optional<Fault> TlsSession::diagnose(int result, Socket::Ready& needs) {
  const int error = SSL_get_error(ssl_.get(), result);
  if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE) {
    needs = error == SSL_ERROR_WANT_READ ? Socket::Ready::to_read : Socket::Ready::to_write;
    return std::nullopt;
  }
  if (error == SSL_ERROR_ZERO_RETURN) return Fault::closed;
  broken_ = true;
  if (error != SSL_ERROR_SSL) return Fault::closed;

  const auto code = ERR_get_error();
  const Fault fault = protocol_fault(ssl_.get(), ERR_GET_REASON(code));
  if (fault == Fault::closed) return fault;
  const bool is_server = SSL_is_server(ssl_.get()) == 1;
  const char* reason = ERR_reason_error_string(code);
  spdlog::debug("TLS with a {} failed: {}", is_server ? "client" : "replica", reason == nullptr ? "" : reason);
  return is_server ? Fault::closed : fault;
}

Result<bool, Fault> TlsSession::shake_hands() {
  if (read_fault_) return *read_fault_;
  ERR_clear_error();
  const int result = SSL_do_handshake(ssl_.get());
  if (result == 1) {
    read_needs_ = Socket::Ready::to_read;
    return true;
  }
  read_fault_ = diagnose(result, read_needs_);
  if (!read_fault_) return false;
  return read_fault_ == Fault::closed ? Fault::tls_cut_off : *read_fault_;
}

Result<std::size_t, Fault> TlsSession::read(std::span<char> room) {
  read_needs_ = Socket::Ready::to_read;
  std::size_t total = 0;
  while (total < room.size() && !read_fault_) {
    ERR_clear_error();
    std::size_t count = 0;
    if (SSL_read_ex(ssl_.get(), room.data() + total, room.size() - total, &count) != 1) {
      read_fault_ = diagnose(0, read_needs_);
      break;
    }
    total += count;
  }
  // What came before a fault is handed over first.
  if (total == 0 && read_fault_) return *read_fault_;
  return total;
}

bool TlsSession::peek() {
  if (read_fault_) return true;
  read_needs_ = Socket::Ready::to_read;
  ERR_clear_error();
  char byte = 0;
  std::size_t count = 0;
  if (SSL_peek_ex(ssl_.get(), &byte, 1, &count) == 1) return true;
  read_fault_ = diagnose(0, read_needs_);
  return ended();
}

// Read-ahead is off, so whole records beyond the current one are still in the socket.
bool TlsSession::has_buffered_input() const { return read_fault_ || SSL_pending(ssl_.get()) > 0; }

// Without close_notify, anybody on the way could have cut the stream short.
bool TlsSession::ended_cleanly() const {
  return ssl_ && read_fault_ == Fault::closed && (SSL_get_shutdown(ssl_.get()) & SSL_RECEIVED_SHUTDOWN) != 0;
}

Result<std::size_t, Fault> TlsSession::write(std::string_view bytes) {
  if (broken_) return Fault::closed;
  ERR_clear_error();
  std::size_t count = 0;
  if (SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &count) == 1) return count;
  if (const auto fault = diagnose(0, write_needs_)) return *fault;
  return std::size_t{0};
}

std::string TlsSession::certificate_digest() const {
  const X509* certificate = SSL_get0_peer_certificate(ssl_.get());
  if (certificate == nullptr) return {};
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  // Carrying on would take this peer for any other.
  if (X509_digest(certificate, EVP_sha256(), digest.data(), nullptr) != 1) throw std::bad_alloc();
  return {digest.begin(), digest.end()};
}

bool TlsSession::say_goodbye() {
  if (broken_ || SSL_is_init_finished(ssl_.get()) == 0) return true;
  ERR_clear_error();
  const int result = SSL_shutdown(ssl_.get());
  return result >= 0 || SSL_get_error(ssl_.get(), result) != SSL_ERROR_WANT_WRITE;
}

}  // namespace warmroute::net
