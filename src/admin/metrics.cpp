#include <fmt/core.h>
#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>

#include "admin/admin.hpp"
#include "admin/tenant_use.hpp"
#include "runtime/model_routers.hpp"
#include "telemetry/log.hpp"
#include "telemetry/tracer.hpp"

namespace warmroute::admin {
namespace {

using prometheus::MetricType;
using Labels = std::vector<prometheus::ClientMetric::Label>;

// Past these, the replicas' series give way to their pools' sums.
constexpr std::size_t replicas_with_histograms_max = 200;
constexpr std::size_t replicas_with_series_max = 1000;
constexpr std::size_t tenant_pool_pairs_max = 2000;
constexpr std::string_view all_of_them = "*";

// Series are made from the gateway's state at each scrape, so they come and go with their replicas.
class MetricsPage {
 public:
  template <class Number>
  void counter(std::string_view name, std::string_view help, Labels labels, Number value) {
    add(MetricType::Counter, name, help, std::move(labels)).counter.value = static_cast<double>(value);
  }

  template <class Number>
  void gauge(std::string_view name, std::string_view help, Labels labels, Number value) {
    add(MetricType::Gauge, name, help, std::move(labels)).gauge.value = static_cast<double>(value);
  }

  void histogram(std::string_view name, std::string_view help, Labels labels, const observe::Histogram& times) {
    auto& histogram = add(MetricType::Histogram, name, help, std::move(labels)).histogram;
    for (std::size_t index = 0; index <= times.bounds.size(); ++index) {
      histogram.sample_count += times.counts.at(index);
      const double bound = index < times.bounds.size() ? times.bounds[index] : std::numeric_limits<double>::infinity();
      histogram.bucket.push_back({.cumulative_count = histogram.sample_count, .upper_bound = bound});
    }
    histogram.sample_sum = times.sum_seconds;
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

Labels with(Labels labels, std::string name, std::string_view value) {
  labels.push_back({std::move(name), std::string(value)});
  return labels;
}

void add_measured(MetricsPage& page, const Labels& labels, const observe::Measured& measured, bool has_counters) {
  page.counter("warmroute_prompt_tokens_total", "Prompt tokens, by replies or the engine's counters.", labels,
               measured.prompt_tokens);
  page.counter("warmroute_checked_tokens_total", "Those of which the engine has told how many were cached.", labels,
               measured.checked_tokens);
  // A zero would read as a hit rate of 0%.
  if (has_counters || measured.checked_tokens > 0 || measured.prompt_tokens == 0) {
    page.counter("warmroute_cached_tokens_total", "Prompt tokens found in the cache.", labels, measured.cached_tokens);
  }
  page.counter("warmroute_output_tokens_total", "Output tokens, as replies report them.", labels,
               measured.output_tokens);
  for (std::size_t cause = 0; cause < observe::miss_causes.size(); ++cause) {
    page.counter("warmroute_missed_tokens_total", "Checked tokens less cached ones, by their likely cause.",
                 with(labels, "cause", observe::miss_causes.at(cause)), measured.missed_tokens.at(cause));
  }
  page.counter("warmroute_gpu_seconds_saved_total",
               "Cached tokens at the measured prefill rate, times the replica's GPUs.", labels,
               measured.gpu_seconds_saved);
  page.counter("warmroute_warming_requests_total", "Requests that the gateway sent to keep a prefix warm.", labels,
               measured.warming_requests);
  page.counter("warmroute_warming_failures_total", "Those that were not served.", labels, measured.warming_failures);
  page.counter("warmroute_warming_tokens_total", "Prompt tokens that they made the engine compute.", labels,
               measured.warming_tokens);
}

void add_times(MetricsPage& page, const Labels& labels, const observe::Measured& measured) {
  page.histogram("gen_ai_server_time_to_first_token_seconds", "Until the first token of a stream that was served.",
                 labels, measured.time_to_first_token);
  page.histogram("gen_ai_server_time_per_output_token_seconds", "For each later token of such a stream.", labels,
                 measured.time_per_output_token);
  page.histogram("gen_ai_server_request_duration_seconds", "Until the end of a reply that was served.", labels,
                 measured.duration);
}

void add_estimated(MetricsPage& page, const Labels& labels, const observe::Estimated& estimated) {
  page.counter("warmroute_estimated_prompt_tokens_total", "The prompt tokens that the other estimates are of.", labels,
               estimated.prompt_tokens);
  page.counter("warmroute_estimated_available_tokens_total", "Those that an earlier request had too.", labels,
               estimated.available_tokens);
  page.counter("warmroute_estimated_chosen_tokens_total", "Those that the chosen replica was expected to hold.", labels,
               estimated.chosen_tokens);
  page.counter("warmroute_estimated_random_cached_tokens_total", "Those that random routing would have found.", labels,
               estimated.random_tokens);
  page.counter("warmroute_estimated_random_gpu_seconds_saved_total",
               "The GPU time that random routing would have saved.", labels, estimated.random_gpu_seconds_saved);
}

void add_kv_events(MetricsPage& page, const Labels& labels, const core::FeedStatus& feed) {
  page.gauge("warmroute_kv_events_live", "1 while KV events are trusted.", labels, feed.state == core::FeedState::live);
  page.counter("warmroute_kv_events_total", "KV events that were read.", labels, feed.events);
  for (const auto& [cause, count] :
       {std::pair("malformed", feed.malformed), std::pair("unknown", feed.of_unknown_type)}) {
    page.counter("warmroute_kv_events_skipped_total", "KV events that could not be read.", with(labels, "cause", cause),
                 count);
  }
  page.counter("warmroute_kv_event_gaps_total", "Times that KV events were lost and not replayed.", labels, feed.gaps);
  for (std::size_t tier = 0; tier < core::tier_names.size(); ++tier) {
    page.gauge("warmroute_kv_blocks", "Blocks that KV events show the replica to hold.",
               with(labels, "tier", core::tier_names.at(tier)), feed.blocks.at(tier));
  }
}

void add_replica(MetricsPage& page, const Labels& labels, const pool::ReplicaStatus& replica) {
  page.gauge("warmroute_in_flight_requests", "Requests that the replica has from this gateway.", labels,
             replica.in_flight);
  for (const auto& [key, count] : replica.attempts) {
    page.counter("warmroute_requests_total", "Requests sent to the replica that have ended.",
                 with(with(labels, "route", key.first), "outcome", to_string(key.second)), count);
  }
  add_measured(page, labels, replica.figures.measured, replica.has_counters);
  if (replica.kv_events) add_kv_events(page, labels, *replica.kv_events);
  add_estimated(page, labels, replica.figures.estimated);
  page.gauge("warmroute_estimated_peak_kv_saved_tokens", "The most KV cache that running requests have shared.", labels,
             replica.peak_kv_saved_tokens);
}

void add_warnings(MetricsPage& page, const Labels& labels, const std::map<std::string, std::string>& warnings) {
  for (const auto& warning : warnings)
    page.gauge("warmroute_warning", "1 while the status has this warning.", with(labels, "code", warning.first), 1);
}

void add_response_cache(MetricsPage& page, const Labels& labels, const pool::ResponseCacheStatus& cache) {
  for (const auto& [outcome, count] :
       {std::pair("hit", cache.hits), std::pair("shared", cache.shared), std::pair("miss", cache.misses)}) {
    page.counter("warmroute_response_cache_requests_total", "Deterministic requests; only a miss reaches an engine.",
                 with(labels, "outcome", outcome), count);
  }
  page.gauge("warmroute_response_cache_bytes", "Memory of the response cache.", labels, cache.bytes);
}

void add_units(MetricsPage& page, const Labels& labels, const core::PoolUnits& units) {
  page.gauge("warmroute_wanted_replicas", "Replicas that the last minute's demand calls for.", labels,
             units.wanted_replicas);
  page.gauge("warmroute_used_model_units", "Work of the last minute.", labels, units.used);
  page.gauge("warmroute_sold_model_units", "The model_units of the tenants that may use the pool.", labels, units.sold);
  if (units.capacity)
    page.gauge("warmroute_capacity_model_units", "Of the usable replicas, as measured.", labels, *units.capacity);
  for (const auto& [kind, token] :
       {std::pair("cached", core::Tokens{.cached = 1}), std::pair("output", core::Tokens{.output = 1})}) {
    page.gauge("warmroute_token_weight", "What a token counts for, in uncached prompt tokens.",
               with(labels, "kind", kind), units.weights.weigh(token));
  }
}

PoolUse sum_of_pools(const TenantReport& report) {
  PoolUse sum{.pool = std::string(all_of_them)};
  for (const PoolUse& pool : report.pools) {
    sum.use.units += pool.use.units;
    sum.use.queued += pool.use.queued;
    sum.use.weighted_tokens += pool.use.weighted_tokens;
    sum.use.requests += pool.use.requests;
    sum.use.refused += pool.use.refused;
    sum.use.prompt_tokens += pool.use.prompt_tokens;
    sum.use.cached_tokens += pool.use.cached_tokens;
    sum.use.output_tokens += pool.use.output_tokens;
    sum.gpu_seconds_saved += pool.gpu_seconds_saved;
  }
  return sum;
}

void add_tenant(MetricsPage& page, const TenantReport& report) {
  const config::Tenant& tenant = *report.tenant;
  const Labels own{{"tenant", tenant.name}};
  page.gauge("warmroute_tenant_model_units", "As it is set.", own, tenant.model_units);
  if (tenant.max_model_units > 0) {
    page.gauge("warmroute_tenant_max_model_units", "As it is set.", own, tenant.max_model_units);
    page.counter("warmroute_tenant_capped_requests_total", "Requests refused for max_model_units.", own,
                 report.capped_requests);
  }
  for (const PoolUse& pool : report.pools) {
    const Labels labels = with(own, "pool", pool.pool);
    const core::TenantUse& use = pool.use;
    page.gauge("warmroute_tenant_used_model_units", "The tenant's work of the last minute.", labels, use.units);
    page.gauge("warmroute_tenant_queued_requests", "Its requests that wait for a replica.", labels, use.queued);
    page.counter("warmroute_tenant_weighted_tokens_total", "Its work.", labels, use.weighted_tokens);
    page.counter("warmroute_tenant_requests_total", "Its requests that were served.", labels, use.requests);
    page.counter("warmroute_tenant_refused_requests_total", "Those that the queue had no room or time for.", labels,
                 use.refused);
    page.counter("warmroute_tenant_prompt_tokens_total", "Its prompt tokens, as replies report them.", labels,
                 use.prompt_tokens);
    page.counter("warmroute_tenant_cached_tokens_total", "Those found in the cache.", labels, use.cached_tokens);
    page.counter("warmroute_tenant_output_tokens_total", "Its output tokens.", labels, use.output_tokens);
    page.counter("warmroute_tenant_gpu_seconds_saved_total", "Its cached tokens, in GPU time.", labels,
                 pool.gpu_seconds_saved);
  }
}

void add_router(MetricsPage& page, const runtime::ModelRouter& router) {
  const Labels labels{{"router", router.settings().name}};
  for (const auto& [key, count] : router.counts()) {
    page.counter("warmroute_router_requests_total", "Requests to a router, by the model that had them last.",
                 with(with(with(labels, "task", key[0]), "model", key[1]), "reason", key[2]), count);
  }
  add_warnings(page, labels, router.warnings());
}

void add_version(MetricsPage& page, const Labels& labels, double weight, const runtime::VersionTally& tally) {
  page.gauge("warmroute_alias_weight", "The weight of a version of an alias.", labels, weight);
  page.counter("warmroute_alias_conversations_total", "Conversations that began on it.", labels, tally.conversations);
  page.counter("warmroute_alias_requests_total", "Requests that it was given.", labels, tally.requests);
  page.counter("warmroute_alias_errors_total", "Those that it failed, even if another version then served them.",
               labels, tally.errors);
  page.histogram("warmroute_alias_time_to_first_token_seconds", "Of its streams.", labels, tally.first_token);
  page.histogram("warmroute_alias_request_duration_seconds", "Of the requests that it served.", labels, tally.duration);
  for (const auto& [source, all, cached] :
       {std::tuple("reported", tally.checked_tokens, tally.cached_tokens),
        std::tuple("estimated", tally.estimated_tokens, tally.estimated_cached_tokens)}) {
    const Labels own = with(labels, "source", source);
    page.counter("warmroute_alias_prompt_tokens_total", "Its prompt tokens, by who has counted the cached ones.", own,
                 all);
    page.counter("warmroute_alias_cached_tokens_total", "Those that were cached.", own, cached);
  }
}

void add_sharing(MetricsPage& page, const runtime::SharingStatus& sharing) {
  page.gauge("warmroute_shared_state_up", "1 while Redis answers.", {}, sharing.connected);
  page.gauge("warmroute_shared_state_gateways", "Gateways that take requests, this one included.", {},
             sharing.gateways);
  page.gauge("warmroute_shared_state_lag_seconds", "How old the last batch of another gateway was.", {},
             to_seconds(sharing.lag));
  for (const auto& [direction, bytes] :
       {std::pair("sent", sharing.sent_bytes), std::pair("received", sharing.received_bytes)}) {
    page.counter("warmroute_shared_state_bytes_total", "Batches to and from Redis.", {{"direction", direction}}, bytes);
  }
  page.counter("warmroute_shared_state_lost_events_total", "Events that were dropped before Redis could take them.", {},
               sharing.lost_events);
}

// As one replica. A warning counts if any has it.
pool::ReplicaStatus sum_of_replicas(const pool::PoolStatus& pool) {
  pool::ReplicaStatus sum{
      .attempts = pool.attempts, .figures = pool.figures, .peak_kv_saved_tokens = pool.peak_kv_saved_tokens};
  for (const auto& replica : pool.replicas) {
    sum.in_flight += replica.in_flight;
    sum.has_counters = sum.has_counters || replica.has_counters;
    sum.warnings.insert(replica.warnings.begin(), replica.warnings.end());
  }
  return sum;
}

void add_replicas(MetricsPage& page, const pool::PoolStatus& pool, std::size_t in_all_pools) {
  const Labels labels{{"pool", pool.name}};
  const Labels summed = with(labels, "replica", all_of_them);
  const bool sums_times = in_all_pools > replicas_with_histograms_max;
  if (sums_times) add_times(page, summed, pool.figures.measured);
  if (in_all_pools > replicas_with_series_max) {
    const pool::ReplicaStatus sum = sum_of_replicas(pool);
    add_replica(page, summed, sum);
    add_warnings(page, summed, sum.warnings);
  }
  for (const auto& replica : pool.replicas) {
    const Labels own = with(labels, "replica", replica.backend->name);
    page.gauge("warmroute_replica_up", "1 while the replica is usable.", own, replica.usable);
    if (in_all_pools > replicas_with_series_max) continue;
    add_replica(page, own, replica);
    add_warnings(page, own, replica.warnings);
    if (!sums_times) add_times(page, own, replica.figures.measured);
  }
}

void add_overload(MetricsPage& page, const Labels& labels, const core::Overload& overload) {
  for (const core::Shortage shortage : {core::Shortage::cache, core::Shortage::compute}) {
    page.gauge("warmroute_overloaded", "1 while the pool is past its knee for want of this.",
               with(labels, "short_of", std::string(to_string(shortage))), overload.shortage == shortage);
  }
  page.gauge("warmroute_held_requests", "Of the queued requests, those that wait for room in the caches.", labels,
             overload.held);
  page.counter("warmroute_cache_waits_total", "Requests that have had to.", labels, overload.held_total);
  page.gauge("warmroute_longest_wait_seconds", "Of the requests that wait now.", labels,
             to_seconds(overload.longest_wait));
  page.counter("warmroute_slo_refused_requests_total", "Those that could not have been served within the slo.", labels,
               overload.slo_refusals);
}

void add_split(MetricsPage& page, const Labels& labels, const core::SplitStatus& split) {
  page.counter("warmroute_split_requests_total", "Prompts that a prefill replica has computed for another.", labels,
               split.split_requests);
  page.counter("warmroute_pulled_requests_total", "Requests sent where their prefix has to be pulled.", labels,
               split.pulled_requests);
  if (!split.wanted_prefill_share) return;
  page.gauge("warmroute_wanted_prefill_share",
             "Of the replicas, those that recent traffic would keep busy with prompts.", labels,
             *split.wanted_prefill_share);
}

void add_pool(MetricsPage& page, const pool::PoolStatus& pool) {
  const Labels labels{{"pool", pool.name}};
  page.gauge("warmroute_index_bytes", "Memory of the prefix index.", labels, pool.index_bytes);
  page.gauge("warmroute_queued_requests", "Requests that wait for a replica.", labels, pool.queued);
  page.histogram("warmroute_queue_time_seconds", "In the gateway's queue, of requests that got a replica.", labels,
                 pool.figures.measured.queue_time);
  page.histogram("warmroute_overhead_seconds", "From a body's end until it is sent on, less the queue.", labels,
                 pool.figures.measured.overhead);
  for (std::size_t scale = 0; scale < observe::cache_scales.size(); ++scale) {
    page.counter("warmroute_estimated_resized_cached_tokens_total",
                 "What one cache of this many times the fleet's size would have held.",
                 with(labels, "scale", fmt::format("{}", observe::cache_scales.at(scale))),
                 pool.figures.estimated.pooled_tokens.at(scale));
  }
  if (pool.costs.gpu_hour_price > 0)
    page.gauge("warmroute_gpu_hour_price", "As it is set.", labels, pool.costs.gpu_hour_price);
  if (pool.costs.kv_bytes_per_token > 0)
    page.gauge("warmroute_kv_bytes_per_token", "As it is set.", labels, pool.costs.kv_bytes_per_token);
  add_units(page, labels, pool.units);
  add_overload(page, labels, pool.overload);
  add_split(page, labels, pool.split);
  add_warnings(page, labels, pool.warnings);
}

}  // namespace

std::string metrics_text(const runtime::Runtime& runtime) {
  MetricsPage page;
  const auto snapshot = runtime.snapshot();
  std::size_t replicas = 0;
  for (const auto& pool : snapshot->directory.pools()) replicas += snapshot->directory.replicas_of(*pool).size();
  for (const auto& pool : snapshot->directory.pools()) {
    const pool::PoolStatus status = pool::status_of(*pool);
    add_pool(page, status);
    add_replicas(page, status, replicas);
    if (const auto cache = pool->response_cache.status()) add_response_cache(page, {{"pool", pool->name}}, *cache);
  }
  const config::Settings& settings = *snapshot->settings;
  for (TenantReport& report : tenant_reports(runtime, *snapshot)) {
    if (settings.tenants.size() * settings.pools.size() > tenant_pool_pairs_max && report.pools.size() > 1)
      report.pools = {sum_of_pools(report)};
    add_tenant(page, report);
  }
  for (const auto& router : snapshot->routers) add_router(page, *router);
  for (const auto snapshot_now = runtime.snapshot(); const auto& [name, alias] : snapshot_now->aliases) {
    for (const runtime::Version& version : alias.versions) {
      const runtime::VersionTally tally = runtime.alias_history().tally(name, version);
      if (alias.is_declared || tally.requests > 0)
        add_version(page, {{"alias", name}, {"version", version.label}}, version.weight, tally);
    }
  }
  if (const auto* tracer = runtime.tracer())
    page.counter("warmroute_spans_lost_total", "Spans that did not reach the collector.", {}, tracer->lost());

  const auto counts = runtime.counts();
  page.counter("warmroute_unreadable_requests_total", "Requests routed by load because their prompt could not be read.",
               {}, counts.unreadable);
  page.counter("warmroute_resumed_streams_total", "Times that another replica was asked to go on with a stream.", {},
               counts.resumed);
  for (const auto& [kind, lags] : counts.loop_lags) {
    page.histogram("warmroute_loop_lag_seconds", "How late an event loop was for a timer, ten times a second.",
                   {{"loop", std::string(kind)}}, lags);
  }
  for (const auto& [code, count] : counts.own_errors) {
    page.counter("warmroute_errors_total", "Errors that the gateway itself sent to clients.", {{"code", code}}, count);
  }
  for (const auto& [key, count] : counts.cascades) {
    page.counter("warmroute_cascade_requests_total",
                 "Requests to a cascade, by the verdict on the small model's answer.",
                 {{"cascade", key.first}, {"verdict", std::string(key.second)}}, count);
  }
  const auto reloads = runtime.reloads();
  add_warnings(page, {}, runtime.warnings());
  if (const auto sharing = runtime.sharing()) add_sharing(page, *sharing);
  for (const auto& [outcome, count] : {std::pair("applied", reloads.applied), std::pair("refused", reloads.refused)}) {
    page.counter("warmroute_reloads_total", "Times that the settings were read again.", {{"outcome", outcome}}, count);
  }
  page.counter("warmroute_log_dropped_total", "Lines dropped because the log could not keep up.", {},
               telemetry::dropped_log_lines());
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
