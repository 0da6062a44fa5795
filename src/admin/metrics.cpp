#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>

#include "admin/admin.hpp"

namespace warmroute::admin {
namespace {

using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

// Series are made from the gateway's state at each scrape, so they come and go with their replicas.
class Page {
 public:
  template <class Number>
  void counter(std::string_view name, std::string_view help, Labels labels, Number value) {
    add(MetricType::Counter, name, help, std::move(labels)).counter.value = static_cast<double>(value);
  }

  template <class Number>
  void gauge(std::string_view name, std::string_view help, Labels labels, Number value) {
    add(MetricType::Gauge, name, help, std::move(labels)).gauge.value = static_cast<double>(value);
  }

  [[nodiscard]] std::string text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  prometheus::ClientMetric& add(MetricType type, std::string_view name, std::string_view help, Labels labels) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end()) {
      family = families_.insert(family, {.name = std::string(name), .help = std::string(help), .type = type});
    }
    return family->metric.emplace_back(prometheus::ClientMetric{.label = std::move(labels)});
  }

  std::vector<prometheus::MetricFamily> families_;
};

void add_replica(Page& page, const std::string& pool, const runtime::ReplicaStatus& replica) {
  const Labels labels{{"pool", pool}, {"replica", replica.backend->name}};
  const runtime::Tally& tally = replica.tally;
  page.gauge("warmroute_replica_up", "1 while the replica is usable.", labels, replica.usable);
  page.gauge("warmroute_in_flight_requests", "Requests that the replica has now.", labels, replica.in_flight);
  page.counter("warmroute_prompt_tokens_total", "Prompt tokens, as replies report them.", labels, tally.prompt_tokens);
  page.counter("warmroute_cached_tokens_total", "Prompt tokens found in the cache, as replies report them.", labels,
               tally.cached_tokens);
  page.counter("warmroute_output_tokens_total", "Output tokens, as replies report them.", labels, tally.output_tokens);
  for (const auto& [key, count] : tally.attempts) {
    Labels detailed = labels;
    detailed.push_back({"route", std::string(key.first)});
    detailed.push_back({"outcome", std::string(to_string(key.second))});
    page.counter("warmroute_requests_total", "Requests sent to the replica that have ended.", detailed, count);
  }
}

}  // namespace

std::string metrics_text(const runtime::Runtime& runtime) {
  Page page;
  const auto snapshot = runtime.snapshot();
  for (const auto& pool : snapshot->directory.pools()) {
    const auto status = pool->status();
    page.gauge("warmroute_index_bytes", "Memory of the prefix index.", {{"pool", status.name}}, status.index_bytes);
    page.gauge("warmroute_queued_requests", "Requests that wait for a replica.", {{"pool", status.name}},
               status.queued);
    for (const auto& replica : status.replicas) add_replica(page, status.name, replica);
  }
  const auto counts = runtime.counts();
  page.counter("warmroute_unreadable_requests_total", "Requests routed by load because their prompt could not be read.",
               {}, counts.unreadable);
  for (const auto& [code, count] : counts.own_errors) {
    page.counter("warmroute_errors_total", "Errors that the gateway itself sent to clients.", {{"code", code}}, count);
  }
  const auto reloads = runtime.reloads();
  for (const auto& [outcome, count] : {std::pair("applied", reloads.applied), std::pair("refused", reloads.refused)}) {
    page.counter("warmroute_reloads_total", "Times that the settings were read again.", {{"outcome", outcome}}, count);
  }
  if (snapshot->access_log) {
    page.counter("warmroute_access_log_dropped_total", "Lines dropped because the access log could not keep up.", {},
                 snapshot->access_log->dropped_lines());
  }
  if (const auto* recorder = runtime.recorder()) {
    page.counter("warmroute_record_dropped_total", "Requests that are missing from the recording.", {},
                 recorder->dropped_lines());
  }
  return page.text();
}

}  // namespace warmroute::admin
