#pragma once

#include <memory>

#include "runtime/runtime.hpp"

namespace warmroute::watch {

// Turns tracing on if the OTEL_* variables ask for it, and sends the spans from a thread of its own.
class TraceExport {
 public:
  explicit TraceExport(runtime::Runtime& runtime);
  TraceExport(const TraceExport&) = delete;
  TraceExport& operator=(const TraceExport&) = delete;
  // Waits a moment for the last spans to leave.
  ~TraceExport();

 private:
  struct Sender;
  std::unique_ptr<Sender> sender_;
};

}  // namespace warmroute::watch
