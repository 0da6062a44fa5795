#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// RFC 6455's frames, without extensions.
namespace warmroute::wire {

enum class Opcode : std::uint8_t { continuation, text, binary, close = 8, ping, pong };

enum class CloseCode : std::uint16_t {
  going_away = 1001,
  protocol_error = 1002,
  refused = 1008,
  too_large = 1009,
  failed = 1011,
  restarting = 1012,
  overloaded = 1013,
};

struct FrameHead {
  [[nodiscard]] bool is_control() const { return opcode >= Opcode::close; }

  Opcode opcode = Opcode::text;
  bool is_last = true;
  bool is_valid = true;
  std::optional<std::uint32_t> mask{};
  std::uint64_t payload_bytes = 0;
  std::size_t head_bytes = 0;  // of one that was read
};

// Nothing until all of the head has come.
std::optional<FrameHead> read_frame_head(std::string_view bytes);
std::string written(const FrameHead& head);
// Applies it, or takes it off.
void toggle_mask(std::span<char> payload, std::uint32_t mask);
std::string close_payload(CloseCode code);
// The Sec-WebSocket-Accept for a Sec-WebSocket-Key.
std::string websocket_accept(std::string_view key);

}  // namespace warmroute::wire
