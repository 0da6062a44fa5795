#include "watch/sharing/seal.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <memory>
#include <random>

namespace warmroute::watch {
namespace {

constexpr int nonce_bytes = 12;
constexpr int tag_bytes = 16;
constexpr std::size_t sealed_bytes_max = std::size_t{1} << 30U;

using Cipher = std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)>;

const unsigned char* octets(std::string_view bytes) { return reinterpret_cast<const unsigned char*>(bytes.data()); }

}  // namespace

Seal::Seal(std::string_view secret) {
  // The label keeps this key apart from any other that comes from the same secret.
  const std::string labelled = "warmroute shared state\n" + std::string(secret);
  SHA256(octets(labelled), labelled.size(), key_.data());
}

std::string Seal::random_secret() {
  std::random_device entropy;
  std::string secret;
  while (secret.size() < 64) secret += fmt::format("{:08x}", entropy());
  return secret;
}

std::optional<std::string> Seal::close(std::string_view bytes) const {
  if (bytes.size() > sealed_bytes_max) return std::nullopt;
  std::string sealed(nonce_bytes + bytes.size() + tag_bytes, '\0');
  auto* nonce = reinterpret_cast<unsigned char*>(sealed.data());
  unsigned char* tag = nonce + nonce_bytes + bytes.size();
  const Cipher cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  int written = 0;
  const bool done = cipher && RAND_bytes(nonce, nonce_bytes) == 1 &&
                    EVP_EncryptInit_ex(cipher.get(), EVP_aes_256_gcm(), nullptr, key_.data(), nonce) == 1 &&
                    EVP_EncryptUpdate(cipher.get(), nonce + nonce_bytes, &written, octets(bytes),
                                      static_cast<int>(bytes.size())) == 1 &&
                    EVP_EncryptFinal_ex(cipher.get(), tag, &written) == 1 &&
                    EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_GET_TAG, tag_bytes, tag) == 1;
  return done ? std::optional(std::move(sealed)) : std::nullopt;
}

std::optional<std::string> Seal::open(std::string_view sealed) const {
  if (sealed.size() < nonce_bytes + tag_bytes || sealed.size() > sealed_bytes_max) return std::nullopt;
  std::string bytes(sealed.size() - nonce_bytes - tag_bytes, '\0');
  std::string tag(sealed.substr(sealed.size() - tag_bytes));
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  const Cipher cipher(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  int written = 0;
  const bool genuine =
      cipher && EVP_DecryptInit_ex(cipher.get(), EVP_aes_256_gcm(), nullptr, key_.data(), octets(sealed)) == 1 &&
      EVP_DecryptUpdate(cipher.get(), out, &written, octets(sealed) + nonce_bytes, static_cast<int>(bytes.size())) ==
          1 &&
      EVP_CIPHER_CTX_ctrl(cipher.get(), EVP_CTRL_GCM_SET_TAG, tag_bytes, tag.data()) == 1 &&
      EVP_DecryptFinal_ex(cipher.get(), out + bytes.size(), &written) == 1;
  return genuine ? std::optional(std::move(bytes)) : std::nullopt;
}

}  // namespace warmroute::watch
