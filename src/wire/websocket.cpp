#include "wire/websocket.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>

namespace warmroute::wire {
namespace {

constexpr unsigned top_bit = 0x80;
constexpr unsigned two_byte_size = 126;
constexpr unsigned eight_byte_size = 127;

std::uint64_t number_from(std::string_view bytes) {
  std::uint64_t value = 0;
  for (const char byte : bytes) value = (value << 8U) | static_cast<unsigned char>(byte);
  return value;
}

void append_number(std::string& out, std::uint64_t value, unsigned bytes) {
  while (bytes-- > 0) out += static_cast<char>(value >> (8 * bytes));
}

}  // namespace

std::optional<FrameHead> read_frame_head(std::string_view bytes) {
  if (bytes.size() < 2) return std::nullopt;
  const auto first = static_cast<unsigned char>(bytes[0]);
  const auto second = static_cast<unsigned char>(bytes[1]);
  const unsigned size = second & ~top_bit;
  std::size_t size_bytes = size == two_byte_size ? 2 : 0;
  if (size == eight_byte_size) size_bytes = 8;
  const bool is_masked = (second & top_bit) != 0;
  FrameHead head{.is_last = (first & top_bit) != 0, .head_bytes = 2 + size_bytes + (is_masked ? 4 : 0)};
  if (bytes.size() < head.head_bytes) return std::nullopt;

  const unsigned code = first & ~top_bit;  // with the bits that extensions would use
  head.is_valid = code <= 2 || (code >= 8 && code <= 10 && head.is_last && size < two_byte_size);
  if (head.is_valid) head.opcode = static_cast<Opcode>(code);
  head.payload_bytes = size_bytes == 0 ? size : number_from(bytes.substr(2, size_bytes));
  if (is_masked) head.mask = static_cast<std::uint32_t>(number_from(bytes.substr(2 + size_bytes, 4)));
  return head;
}

std::string written(const FrameHead& head) {
  std::string out(1, static_cast<char>((head.is_last ? top_bit : 0U) | static_cast<unsigned>(head.opcode)));
  const unsigned mask_bit = head.mask ? top_bit : 0;
  if (head.payload_bytes < two_byte_size) {
    append_number(out, mask_bit | head.payload_bytes, 1);
  } else {
    const bool is_short = head.payload_bytes <= UINT16_MAX;
    append_number(out, mask_bit | (is_short ? two_byte_size : eight_byte_size), 1);
    append_number(out, head.payload_bytes, is_short ? 2 : 8);
  }
  if (head.mask) append_number(out, *head.mask, 4);
  return out;
}

void toggle_mask(std::span<char> payload, std::uint32_t mask) {
  for (std::size_t at = 0; at < payload.size(); ++at)
    payload[at] = static_cast<char>(static_cast<unsigned char>(payload[at]) ^ (mask >> (24 - (8 * (at % 4)))));
}

std::string close_payload(CloseCode code) {
  std::string payload;
  append_number(payload, static_cast<std::uint16_t>(code), 2);
  return payload;
}

std::string websocket_accept(std::string_view key) {
  const std::string text = std::string(key) + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data());
  std::array<unsigned char, 32> encoded{};
  const int size = EVP_EncodeBlock(encoded.data(), digest.data(), digest.size());
  return {encoded.begin(), encoded.begin() + size};
}

}  // namespace warmroute::wire
