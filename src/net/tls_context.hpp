#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "base/address.hpp"
#include "base/result.hpp"
#include "base/tls_settings.hpp"

struct ssl_ctx_st;

namespace warmroute::net {

enum class TlsRole : std::uint8_t { client, server };

// Certificates and trust for new connections. All threads share it; those that refresh it may wait for the disk.
class TlsContext {
 public:
  // Until a refresh has succeeded, every handshake fails.
  explicit TlsContext(TlsRole role) : role_(role) {}

  // Reads the files if they or the settings have changed. After an error, what was read before stays in force.
  Result<> refresh(const TlsSettings& settings);
  // The last refresh's error, or nothing.
  [[nodiscard]] std::string trouble() const;

  [[nodiscard]] std::shared_ptr<ssl_ctx_st> current() const;  // may be null

 private:
  TlsRole role_;
  mutable std::mutex mutex_;  // never held while a file is read
  std::shared_ptr<ssl_ctx_st> current_;
  std::string stamp_;
  std::string trouble_;
};

// Null for an http:// URL.
std::shared_ptr<TlsContext> tls_context_for(const Url& url, const TlsSettings& settings);

}  // namespace warmroute::net
