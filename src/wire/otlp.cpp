#include "wire/otlp.hpp"

#include <bit>

#include "base/json.hpp"
#include "wire/json_text.hpp"

// Written here because a build without gRPC has no protobuf library. The numbers are the fields' in OTLP's schema.
namespace warmroute::wire {
namespace {

class Protobuf {
 public:
  Protobuf& number(unsigned field, std::uint64_t value) {
    varint(field << 3U);
    varint(value);
    return *this;
  }

  Protobuf& fixed(unsigned field, std::uint64_t value) {
    varint((field << 3U) | 1U);
    for (unsigned shift = 0; shift < 64; shift += 8) text_ += static_cast<char>(value >> shift);
    return *this;
  }

  Protobuf& bytes(unsigned field, std::string_view value) {
    varint((field << 3U) | 2U);
    varint(value.size());
    text_ += value;
    return *this;
  }

  Protobuf& message(unsigned field, const Protobuf& inner) { return bytes(field, inner.text_); }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  void varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7U) text_ += static_cast<char>(value | 0x80U);
    text_ += static_cast<char>(value);
  }

  std::string text_;
};

std::string big_endian(std::uint64_t value) {
  std::string bytes;
  for (unsigned shift = 64; shift > 0; shift -= 8) bytes += static_cast<char>(value >> (shift - 8));
  return bytes;
}

// A collector drops the whole batch for one string that is not UTF-8.
std::string as_utf8(std::string_view text) { return parse_json(json_string(text)).get<std::string>(); }

void add_attributes(Protobuf& owner, unsigned field, std::span<const SpanAttribute> attributes) {
  for (const auto& [key, value] : attributes) {
    Protobuf any;
    if (const auto* text = std::get_if<std::string>(&value)) any.bytes(1, as_utf8(*text));
    if (const auto* count = std::get_if<std::int64_t>(&value)) any.number(3, static_cast<std::uint64_t>(*count));
    if (const auto* real = std::get_if<double>(&value)) any.fixed(4, std::bit_cast<std::uint64_t>(*real));
    owner.message(field, Protobuf().bytes(1, key).message(2, any));
  }
}

Protobuf encoded(const Span& span) {
  constexpr unsigned status_error = 2;
  Protobuf out;
  out.bytes(1, big_endian(span.ids.trace[0]) + big_endian(span.ids.trace[1])).bytes(2, big_endian(span.ids.span));
  if (span.ids.parent != 0) out.bytes(4, big_endian(span.ids.parent));
  out.bytes(5, as_utf8(span.name)).number(6, static_cast<unsigned>(span.kind));
  out.fixed(7, span.start_unix_nanos).fixed(8, span.end_unix_nanos);
  add_attributes(out, 9, span.attributes);
  if (span.failed) out.message(15, Protobuf().number(3, status_error));
  return out;
}

}  // namespace

std::string otlp_request(std::span<const SpanAttribute> resource, std::span<const Span> spans) {
  Protobuf described;
  add_attributes(described, 1, resource);
  Protobuf scoped;
  scoped.message(1, Protobuf().bytes(1, "warmroute"));
  for (const Span& span : spans) scoped.message(2, encoded(span));
  return Protobuf().message(1, Protobuf().message(1, described).message(2, scoped)).text();
}

}  // namespace warmroute::wire
