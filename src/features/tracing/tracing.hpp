#pragma once

#include "request/request.hpp"

// OpenTelemetry's spans for a request. Without a tracer, or for a request that is not sampled, nothing here does
// anything.
namespace warmroute::features {

// With a tracer, once the head is read: decides whether to sample.
void begin_trace(Request& request);
// For a sampled request, as it ends.
void end_trace(const Request& request);
std::string trace_id(const Request& request);

// A span within the request's, from now until one of its ends is called.
class Step {
 public:
  explicit Step(const Request& request) : request_(request) {
    if (request.trace) begin();
  }

  // The header line that makes it the parent of an engine's spans.
  [[nodiscard]] std::string traceparent() const;
  void end_wait(core::Wait cause) const;
  void end_attempt(std::string_view name, core::Outcome outcome, unsigned status, const Usage& usage) const;

 private:
  void begin();
  [[nodiscard]] wire::Span span_until_now(std::string_view name, wire::Span::Kind kind) const;

  const Request& request_;
  std::uint64_t id_ = 0;
  Time began_at_;
};

}  // namespace warmroute::features
