#include "watch/tracing/trace_export.hpp"

#include <fmt/core.h>

#include <future>

#include "net/client_connection.hpp"
#include "net/loop.hpp"
#include "telemetry/log.hpp"
#include "watch/tracing/otel_settings.hpp"

namespace warmroute::watch {
namespace {

constexpr std::size_t spans_per_call = 512;
constexpr Duration last_spans_patience = 2s;

}  // namespace

struct TraceExport::Sender {
  explicit Sender(OtelSettings given)
      : settings(std::move(given)),
        tracer(std::make_shared<telemetry::Tracer>(settings.sampling, settings.spans_max)) {}

  Task<> run() {
    net::Event stop;
    stopping = &stop;
    const auto tls = net::tls_context_for(settings.collector, settings.tls);
    net::Origin origin(settings.collector, {}, tls);
    for (bool is_last = false; !is_last;) {
      is_last = co_await stop.wait(Clock::now() + settings.delay);
      if (tls) std::ignore = tls->refresh(settings.tls);
      const std::vector<wire::Span> all = tracer->take();
      for (std::span rest(all); !rest.empty();) {
        const auto batch = rest.first(std::min(rest.size(), spans_per_call));
        const std::string trouble = co_await send(origin, batch);
        const std::size_t settled = trouble.empty() ? batch.size() : rest.size();
        note(settled, trouble);
        rest = rest.subspan(settled);
      }
    }
    stopping = nullptr;
    stopped.set_value();
  }

  // Empty if the collector has taken them.
  Task<std::string> send(net::Origin& origin, std::span<const wire::Span> spans) const {
    const std::string body = wire::otlp_request(settings.resource, spans);
    const net::Origin::Fetch call{.method = "POST",
                                  .target = settings.target,
                                  .fields = settings.fields,
                                  .body = body,
                                  .deadline = Clock::now() + settings.timeout};
    const auto reply = co_await origin.fetch(call);
    if (reply && reply->status / 100 == 2) co_return "";
    co_return fmt::format("the collector at {} takes no spans: {}; OTEL_EXPORTER_OTLP_ENDPOINT must name its HTTP port",
                          to_string(settings.collector),
                          reply ? fmt::format("status {}", reply->status) : std::string(to_string(reply.error())));
  }

  void note(std::size_t spans, const std::string& trouble) const {
    if (!trouble.empty() && tracer->trouble().empty()) telemetry::log_line(telemetry::Level::warning, trouble);
    tracer->note_sent(spans, trouble);
  }

  OtelSettings settings;
  std::shared_ptr<telemetry::Tracer> tracer;
  net::Event* stopping = nullptr;
  std::promise<void> stopped;
  net::Loop loop{"traces"};
};

// As OpenTelemetry asks, a mistake in its variables does not keep the gateway from serving.
TraceExport::TraceExport(runtime::Runtime& runtime) {
  auto settings = otel_settings();
  if (!settings) {
    telemetry::log(telemetry::Level::error, "tracing is off: {}", settings.error().message);
    const auto idle = std::make_shared<telemetry::Tracer>(telemetry::Sampling{.ratio = 0, .follows_parent = false}, 0);
    idle->note_sent(0, settings.error().message);
    runtime.trace_to(idle);
  } else if (auto& given = *settings) {
    sender_ = std::make_unique<Sender>(std::move(*given));
    runtime.trace_to(sender_->tracer);
    sender_->loop.spawn(sender_->run());
  }
}

TraceExport::~TraceExport() {
  if (!sender_) return;
  const auto stopped = sender_->stopped.get_future();
  sender_->loop.post([sender = sender_.get()] {
    if (sender->stopping != nullptr) sender->stopping->set();
  });
  stopped.wait_for(last_spans_patience);
}

}  // namespace warmroute::watch
