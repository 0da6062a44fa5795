#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// OpenTelemetry's spans, and their protobuf encoding.
namespace warmroute::wire {

struct SpanAttribute {
  std::string key;
  std::variant<std::string, std::int64_t, double> value;
};

struct SpanIds {
  std::array<std::uint64_t, 2> trace{};
  std::uint64_t span = 0;
  std::uint64_t parent = 0;  // 0 for none
};

struct Span {
  enum class Kind : std::uint8_t { internal = 1, server, client };

  SpanIds ids;
  std::string name;
  Kind kind = Kind::internal;
  std::uint64_t start_unix_nanos = 0;
  std::uint64_t end_unix_nanos = 0;
  std::vector<SpanAttribute> attributes;
  bool failed = false;
};

// An ExportTraceServiceRequest.
std::string otlp_request(std::span<const SpanAttribute> resource, std::span<const Span> spans);

}  // namespace warmroute::wire
