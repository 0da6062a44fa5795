#include "wire/event_stream.hpp"

#include <boost/crc.hpp>
#include <cstdint>

namespace warmroute::wire {
namespace {

constexpr char string_type = 7;
constexpr std::size_t framing_bytes = 16;
constexpr std::size_t payload_bytes_max = std::size_t{1} << 20U;  // SDKs refuse frames over 16 MiB

void append_big_endian(std::string& out, std::size_t number, unsigned bytes) {
  while (bytes-- > 0) out += static_cast<char>(number >> (8 * bytes));
}

void append_checksum(std::string& out, std::size_t from) {
  boost::crc_32_type crc;
  crc.process_bytes(out.data() + from, out.size() - from);
  append_big_endian(out, crc.checksum(), 4);
}

}  // namespace

void append_frame(std::string& out, std::initializer_list<FrameHeader> headers, std::string_view payload) {
  std::size_t header_bytes = 0;
  for (const auto& [name, value] : headers) header_bytes += 4 + name.size() + value.size();
  const std::size_t start = out.size();
  append_big_endian(out, framing_bytes + header_bytes + payload.size(), 4);
  append_big_endian(out, header_bytes, 4);
  append_checksum(out, start);
  for (const auto& [name, value] : headers) {
    append_big_endian(out, name.size(), 1);
    out.append(name) += string_type;
    append_big_endian(out, value.size(), 2);
    out.append(value);
  }
  out.append(payload);
  append_checksum(out, start);
}

void append_payload_parts(std::string& out, std::string_view bytes) {
  for (std::size_t at = 0; at < bytes.size(); at += payload_bytes_max) {
    append_frame(
        out,
        {{":event-type", "PayloadPart"}, {":content-type", "application/octet-stream"}, {":message-type", "event"}},
        bytes.substr(at, payload_bytes_max));
  }
}

void append_exception(std::string& out, std::string_view type, std::string_view json) {
  append_frame(out, {{":exception-type", type}, {":content-type", "application/json"}, {":message-type", "exception"}},
               json);
}

}  // namespace warmroute::wire
