#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace warmroute::watch {

// Keys whole batches with AES-256-GCM. Without the secret, a stored hash cannot be compared with that of a guessed
// prompt, and no batch can be forged.
class Seal {
 public:
  explicit Seal(std::string_view secret);

  static std::string random_secret();

  // A nonce of 12 bytes, the encrypted bytes, and a tag of 16.
  [[nodiscard]] std::optional<std::string> close(std::string_view bytes) const;
  [[nodiscard]] std::optional<std::string> open(std::string_view sealed) const;

  bool operator==(const Seal&) const = default;

 private:
  std::array<unsigned char, 32> key_{};
};

}  // namespace warmroute::watch
