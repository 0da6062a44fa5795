#include "features/tracing/tracing.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "base/plausible_usage.hpp"
#include "telemetry/tracer.hpp"

namespace warmroute::features {
namespace {

struct Parent {
  wire::SpanIds ids;
  bool is_sampled = false;
};

// W3C's "VERSION-TRACE-PARENT-FLAGS", in 2, 32, 16 and 2 digits. Later versions may add to it.
std::optional<Parent> parent_in(std::string_view field) {
  constexpr std::string_view form = "xx-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx-xxxxxxxxxxxxxxxx-xx";
  const auto fits = [](char wanted, char given) {
    return wanted == '-' ? given == '-' : (given >= '0' && given <= '9') || (given >= 'a' && given <= 'f');
  };
  if (!std::ranges::equal(form, field.substr(0, form.size()), fits) || field.starts_with("ff")) return std::nullopt;
  if (field.size() > form.size() && (field.starts_with("00") || field[form.size()] != '-')) return std::nullopt;
  const auto number = [field](std::size_t at, std::size_t digits) {
    std::uint64_t value = 0;
    std::from_chars(field.begin() + at, field.begin() + at + digits, value, 16);
    return value;
  };
  const wire::SpanIds ids{.trace = {number(3, 16), number(19, 16)}, .parent = number(36, 16)};
  if ((ids.trace[0] | ids.trace[1]) == 0 || ids.parent == 0) return std::nullopt;
  return Parent{.ids = ids, .is_sampled = (number(53, 2) & 1U) != 0};
}

void set_times(wire::Span& span, Time began_at) {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  span.start_unix_nanos = static_cast<std::uint64_t>(std::chrono::nanoseconds(now - (Clock::now() - began_at)).count());
  span.end_unix_nanos = static_cast<std::uint64_t>(std::chrono::nanoseconds(now).count());
}

void add_text(wire::Span& span, const char* key, std::string_view value) {
  constexpr std::size_t bytes_max = 256;
  if (!value.empty()) span.attributes.push_back({key, std::string(value.substr(0, bytes_max))});
}

void add_count(wire::Span& span, const char* key, std::optional<std::uint32_t> value) {
  if (value) span.attributes.push_back({key, std::int64_t{*value}});
}

std::string_view operation_of(const apis::Route& route) {
  if (route.api == prompt::Api::embeddings) return "embeddings";
  if (!route.generates()) return {};
  constexpr std::array chats{prompt::Api::chat, prompt::Api::messages, prompt::Api::responses,
                             prompt::Api::ollama_chat};
  return std::ranges::count(chats, route.api) > 0 ? "chat" : "text_completion";
}

void add_work(wire::Span& span, const Request& request, unsigned status, const Usage& usage) {
  add_text(span, "gen_ai.operation.name", operation_of(request.call->route()));
  add_text(span, "gen_ai.request.model", request.prompt.model);
  if (request.prompt.output_tokens_max > 0)
    add_count(span, "gen_ai.request.max_tokens", request.prompt.output_tokens_max);
  add_count(span, "gen_ai.usage.input_tokens", usage.prompt_tokens);
  add_count(span, "gen_ai.usage.cache_read.input_tokens", usage.cached_tokens);
  add_count(span, "gen_ai.usage.output_tokens", usage.output_tokens);
  if (status != 0) add_count(span, "http.response.status_code", status);
  if (request.attempt.lease) add_text(span, "warmroute.pool", request.lease().pool().name);
  if (const pool::Backend* backend = request.attempt.backend()) {
    if (backend->build().kind != &engines::unknown) add_text(span, "gen_ai.provider.name", backend->build().kind->name);
    add_text(span, "warmroute.replica", backend->name);
    add_text(span, "warmroute.reason", to_string(request.lease().grant().reason));
    add_count(span, "warmroute.expected_cached_tokens", request.lease().grant().expected_cached_tokens);
  }
}

}  // namespace

void begin_trace(Request& request) {
  Worker& worker = request.worker;
  const telemetry::Sampling& sampling = worker.runtime().tracer()->sampling;
  const auto parent = parent_in(request.client.request().fields.find("traceparent").value_or(""));
  wire::SpanIds ids = parent ? parent->ids : wire::SpanIds{.trace = {worker.random(), worker.random() | 1U}};
  // By the trace's id, so that all services with one ratio keep the same traces.
  const bool is_drawn = std::ldexp(static_cast<double>(ids.trace[1] >> 11U), -53) < sampling.ratio;
  if (parent && sampling.follows_parent ? !parent->is_sampled : !is_drawn) return;
  ids.span = worker.random() | 1U;
  request.trace = ids;
}

std::string trace_id(const Request& request) {
  return request.trace ? fmt::format("{:016x}{:016x}", request.trace->trace[0], request.trace->trace[1]) : "";
}

void end_trace(const Request& request) {
  if (!request.trace || request.is_derived) return;
  const telemetry::RequestRecord& record = request.report.record;
  const net::Head& head = request.client.request();
  const std::string_view operation = operation_of(request.call->route());
  // A name that no replica lists is the client's text, and would make span names unbounded.
  const bool is_listed = request.snapshot->directory.lists(request.prompt.model);
  wire::Span span{.ids = *request.trace, .kind = wire::Span::Kind::server};
  span.name = operation.empty() ? request.call->route().name : operation;
  if (is_listed) span.name += " " + request.prompt.model;
  set_times(span, request.started_at);
  add_work(span, request, record.status, record.usage);
  add_text(span, "http.request.method", head.method);
  add_text(span, "url.path", head.path());
  add_text(span, "client.address", request.caller.address);
  add_text(span, "warmroute.request_id", request.report.id);
  if (request.caller.tenant != nullptr) add_text(span, "warmroute.tenant", request.caller.tenant->name);
  add_text(span, "warmroute.response_cache", to_string(record.response_cache));
  add_text(span, "warmroute.end", telemetry::end_names.at(static_cast<std::size_t>(record.end)));
  if (record.time_to_first_token)
    span.attributes.push_back({"gen_ai.response.time_to_first_chunk", to_seconds(*record.time_to_first_token)});
  span.failed = record.status >= 500 || record.end == telemetry::End::replica;
  const bool is_ours = !request.report.error_code.empty();
  if (span.failed || is_ours)
    add_text(span, "error.type", is_ours ? request.report.error_code : std::to_string(record.status));
  request.worker.runtime().tracer()->add(std::move(span));
}

void Step::begin() {
  id_ = request_.worker.random() | 1U;
  began_at_ = Clock::now();
}

std::string Step::traceparent() const {
  return request_.trace ? fmt::format("traceparent: 00-{}-{:016x}-01\r\n", trace_id(request_), id_) : "";
}

wire::Span Step::span_until_now(std::string_view name, wire::Span::Kind kind) const {
  const wire::SpanIds outer = request_.trace.value_or(wire::SpanIds());
  wire::Span span{
      .ids = {.trace = outer.trace, .span = id_, .parent = outer.span}, .name = std::string(name), .kind = kind};
  set_times(span, began_at_);
  return span;
}

void Step::end_wait(core::Wait cause) const {
  if (!request_.trace) return;
  wire::Span span = span_until_now("wait", wire::Span::Kind::internal);
  add_text(span, "warmroute.pool", request_.lease().pool().name);
  add_text(span, "warmroute.waited_for", to_string(cause));
  request_.worker.runtime().tracer()->add(std::move(span));
}

void Step::end_attempt(std::string_view name, core::Outcome outcome, unsigned status, const Usage& usage) const {
  if (!request_.trace) return;
  wire::Span span = span_until_now(name, wire::Span::Kind::client);
  add_work(span, request_, status, plausible(usage, usage_bounds(request_.prompt), Clock::now() - began_at_));
  if (const pool::Backend* backend = request_.attempt.backend()) {
    add_text(span, "server.address", backend->url.address.host);
    add_count(span, "server.port", backend->url.address.port);
  }
  add_text(span, "warmroute.outcome", to_string(outcome));
  span.failed = core::is_failure(outcome) || outcome == core::Outcome::busy;
  if (span.failed) add_text(span, "error.type", to_string(outcome));
  request_.worker.runtime().tracer()->add(std::move(span));
}

}  // namespace warmroute::features
