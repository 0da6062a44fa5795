#include "net/tls_context.hpp"

#include <fmt/core.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/stat.h>

#include <system_error>

namespace warmroute::net {
namespace {

using Context = std::shared_ptr<SSL_CTX>;

// Changes with the settings, and when a file is rewritten, replaced, or swapped behind a link.
std::string stamp_of(const TlsSettings& settings) {
  std::string stamp = settings.verify ? "verified" : "unverified";
  for (const auto* path : {&settings.cert_file, &settings.key_file, &settings.ca_file}) {
    struct stat file{};
    if (!path->empty()) ::stat(path->c_str(), &file);
    stamp +=
        fmt::format("\n{} {} {} {}.{}", *path, file.st_ino, file.st_size, file.st_ctim.tv_sec, file.st_ctim.tv_nsec);
  }
  return stamp;
}

Error unusable(const std::string& path, std::string_view expected) {
  const auto code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) {
    return {fmt::format("cannot read {}: {}", path, std::generic_category().message(ERR_GET_REASON(code)))};
  }
  const char* reason = ERR_reason_error_string(code);
  return {fmt::format("{} must hold {} (OpenSSL: {})", path, expected, reason == nullptr ? "no reason" : reason)};
}

// Reading it takes tens of milliseconds and a megabyte, so all contexts share one.
X509_STORE* system_trust() {
  static X509_STORE* const store = [] {
    X509_STORE* made = X509_STORE_new();
    if (made != nullptr) X509_STORE_set_default_paths(made);
    return made;
  }();
  return store;
}

Result<> load_identity(SSL_CTX* context, const TlsSettings& settings) {
  if (settings.cert_file.empty()) return {};
  // OpenSSL would otherwise ask for a passphrase on the terminal.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return -1; });
  if (SSL_CTX_use_certificate_chain_file(context, settings.cert_file.c_str()) != 1) {
    return unusable(settings.cert_file, "a PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context, settings.key_file.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return unusable(settings.key_file, fmt::format("the PEM key of {}, without a passphrase", settings.cert_file));
  }
  return {};
}

Result<> load_trust(SSL_CTX* context, TlsRole role, const TlsSettings& settings) {
  if (role == TlsRole::server ? settings.ca_file.empty() : !settings.verify) return {};
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, nullptr);
  if (settings.ca_file.empty()) {
    SSL_CTX_set1_cert_store(context, system_trust());
    return {};
  }
  if (SSL_CTX_load_verify_file(context, settings.ca_file.c_str()) != 1) {
    return unusable(settings.ca_file, "PEM certificates");
  }
  // What the file holds is trusted, be it a root or not.
  X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
  return {};
}

int choose_protocol(SSL* ssl, const unsigned char** chosen, unsigned char* size, const unsigned char* offered,
                    unsigned offered_size, void* /*argument*/) {
  static constexpr std::string_view ours = "\2h2\10http/1.1";
  if (SSL_get_app_data(ssl) == nullptr) return SSL_TLSEXT_ERR_NOACK;
  const int result =
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), size,
                            reinterpret_cast<const unsigned char*>(ours.data()), ours.size(), offered, offered_size);
  return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

Result<Context> load(TlsRole role, const TlsSettings& settings) {
  ERR_clear_error();
  const Context context(SSL_CTX_new(role == TlsRole::server ? TLS_server_method() : TLS_client_method()), SSL_CTX_free);
  if (!context) return Error{"OpenSSL cannot start; check its configuration"};
  SSL_CTX* raw = context.get();
  if (SSL_CTX_get_min_proto_version(raw) < TLS1_2_VERSION) SSL_CTX_set_min_proto_version(raw, TLS1_2_VERSION);
  SSL_CTX_set_options(raw, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
  SSL_CTX_set_mode(raw, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER | SSL_MODE_RELEASE_BUFFERS);
  // Clients resume by tickets, which cost us no memory. With a client CA, resuming fails unless the context has a name.
  SSL_CTX_set_session_cache_mode(raw, SSL_SESS_CACHE_OFF);
  const unsigned char name = 'w';
  SSL_CTX_set_session_id_context(raw, &name, sizeof name);

  SSL_CTX_set_alpn_select_cb(raw, choose_protocol, nullptr);
  if (const auto loaded = load_identity(raw, settings); !loaded) return loaded.error();
  if (const auto loaded = load_trust(raw, role, settings); !loaded) return loaded.error();
  return context;
}

}  // namespace

Result<> TlsContext::refresh(const TlsSettings& settings) {
  auto stamp = stamp_of(settings);
  {
    const std::scoped_lock lock(mutex_);
    if (stamp == stamp_ && trouble_.empty()) return {};
  }
  auto loaded = load(role_, settings);
  const std::scoped_lock lock(mutex_);
  trouble_ = loaded ? "" : loaded.error().message;
  if (!loaded) return loaded.error();
  stamp_ = std::move(stamp);
  current_.swap(*loaded);
  return {};
}

std::string TlsContext::trouble() const {
  const std::scoped_lock lock(mutex_);
  return trouble_;
}

std::shared_ptr<ssl_ctx_st> TlsContext::current() const {
  const std::scoped_lock lock(mutex_);
  return current_;
}

std::shared_ptr<TlsContext> tls_context_for(const Url& url, const TlsSettings& settings) {
  if (!url.secure) return nullptr;
  auto context = std::make_shared<TlsContext>(TlsRole::client);
  std::ignore = context->refresh(settings);  // kept as its trouble
  return context;
}

}  // namespace warmroute::net
