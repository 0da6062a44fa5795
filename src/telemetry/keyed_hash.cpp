#include "telemetry/keyed_hash.hpp"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>

#include <array>
#include <bit>

namespace warmroute::telemetry {

void KeyedHash::Free::operator()(evp_mac_ctx_st* context) const { EVP_MAC_CTX_free(context); }

std::optional<KeyedHash> KeyedHash::with_random_key() {
  const std::unique_ptr<EVP_MAC, decltype(&EVP_MAC_free)> mac(EVP_MAC_fetch(nullptr, "SIPHASH", nullptr), EVP_MAC_free);
  if (!mac) return std::nullopt;
  KeyedHash hash;
  hash.context_.reset(EVP_MAC_CTX_new(mac.get()));
  std::array<unsigned char, 16> key{};
  const bool keyed = hash.context_ && RAND_priv_bytes(key.data(), key.size()) == 1 &&
                     EVP_MAC_init(hash.context_.get(), key.data(), key.size(), nullptr) == 1;
  OPENSSL_cleanse(key.data(), key.size());
  if (!keyed) return std::nullopt;
  return hash;
}

std::optional<std::uint64_t> KeyedHash::of(std::uint64_t value) {
  const auto input = std::bit_cast<std::array<unsigned char, sizeof value>>(value);
  std::array<unsigned char, 16> output{};
  std::size_t size = 0;
  // Without a key, EVP_MAC_init starts again with the one that it has.
  const bool done = EVP_MAC_init(context_.get(), nullptr, 0, nullptr) == 1 &&
                    EVP_MAC_update(context_.get(), input.data(), input.size()) == 1 &&
                    EVP_MAC_final(context_.get(), output.data(), &size, output.size()) == 1;
  if (!done) return std::nullopt;
  return std::bit_cast<std::array<std::uint64_t, 2>>(output).front();
}

}  // namespace warmroute::telemetry
