#pragma once

#include <cstdint>
#include <memory>
#include <optional>

struct evp_mac_ctx_st;

namespace warmroute::telemetry {

// SipHash-2-4 under a random key that exists only in this object, so that nobody can test a guess against its results.
class KeyedHash {
 public:
  // Nothing if OpenSSL offers no SipHash, as in FIPS mode, or no randomness.
  static std::optional<KeyedHash> with_random_key();

  std::optional<std::uint64_t> of(std::uint64_t value);

 private:
  struct Free {
    void operator()(evp_mac_ctx_st* context) const;
  };

  std::unique_ptr<evp_mac_ctx_st, Free> context_;
};

}  // namespace warmroute::telemetry
