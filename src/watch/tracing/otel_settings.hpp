#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/time.hpp"
#include "base/tls_settings.hpp"
#include "telemetry/tracer.hpp"

namespace warmroute::watch {

struct OtelSettings {
  Url collector;       // without a path
  std::string target;  // the path and the query
  std::string fields;  // header lines, which may hold a key
  TlsSettings tls;
  Duration timeout = 10s;
  Duration delay = 1s;
  std::size_t spans_max = 32'768;
  telemetry::Sampling sampling;
  std::vector<wire::SpanAttribute> resource;
};

// From the OTEL_* variables. Nothing unless they ask for traces.
Result<std::optional<OtelSettings>> otel_settings();

}  // namespace warmroute::watch
