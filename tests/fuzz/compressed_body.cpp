#include <optional>
#include <string>

#include "target.hpp"
#include "wire/decompressor.hpp"

using warmroute::wire::Decompressor;

namespace {

constexpr std::size_t plain_bytes_max = 1U << 18U;

std::optional<std::string> decode(std::string_view coding, std::string_view input, std::size_t room_bytes) {
  const auto decompressor = Decompressor::of(coding);
  std::string room(room_bytes, '\0');
  std::string plain;
  while (!decompressor->done()) {
    const std::size_t unread = input.size();
    const auto written = decompressor->step(input, room);
    if (!written || plain.size() > plain_bytes_max) return std::nullopt;
    require(*written > 0 || input.size() < unread || decompressor->done());  // or it would never end
    plain.append(room, 0, *written);
  }
  require(input.empty());
  return plain;
}

}  // namespace

void fuzz(std::string_view input) {
  for (const std::string_view coding : {"gzip", "deflate", "zstd"}) {
    const auto whole = decode(coding, input, 1U << 14U);
    const auto cut = decode(coding, input, 1 + (input.size() % 97));
    require(!whole || !cut || whole == cut);
  }
}
