#include "admin/admin.hpp"

#include <algorithm>
#include <memory>

#include <fmt/core.h>
#include "admin/dashboard.hpp"
#include "admin/guarded_server.hpp"
#include "admin/history.hpp"
#include "admin/replica_calls.hpp"
#include "admin/tenant_use.hpp"
#include "admin/warm_calls.hpp"
#include "base/percent.hpp"
#include "net/aside.hpp"
#include "runtime/kept/kept.hpp"
#include "wire/error_body.hpp"
#include "wire/json_text.hpp"
#include "wire/json_view.hpp"

namespace warmroute::admin {
namespace {

struct Page {
  unsigned status = 200;
  std::string_view type = "text/plain; charset=utf-8";
  std::string body;
};

Page readiness(const runtime::Runtime& runtime) {
  if (is_ready(runtime)) return {.body = "ready\n"};
  return {.status = 503, .body = runtime.stage() == runtime::Stage::stopping ? "stopping\n" : "no replica is usable\n"};
}

Page explanation(const runtime::Runtime& runtime, std::string_view id) {
  if (auto json = request_json(runtime, percent_decoded(id)))
    return {.type = "application/json", .body = std::move(*json)};
  const wire::Problem problem{
      404, "request_not_found",
      "No recent request has this id. Each pool keeps its last 1,000, and the gateway its last 10,000 failures."};
  return {.status = problem.status, .type = "application/json", .body = wire::openai_error_body(problem)};
}

std::string parameter(std::string_view target, std::string_view name, std::string_view otherwise) {
  for (const auto& [key, value] : query_of(target)) {
    if (key == name) return value;
  }
  return std::string(otherwise);
}

Page history_page(const History& history, std::string_view target) {
  if (auto json = history.json(parameter(target, "range", "5m"), parameter(target, "pool", ""), Clock::now()))
    return {.type = "application/json", .body = std::move(*json)};
  const wire::Problem problem{400, "unknown_range", "The range must be 5m, 1h or 24h."};
  return {.status = problem.status, .type = "application/json", .body = wire::openai_error_body(problem)};
}

Page use_page(std::string_view target, const runtime::Runtime& runtime, runtime::Kept& kept) {
  Query query = query_of(target);
  const bool may_be_partial = std::erase(query, Query::value_type("partial", "true")) > 0;
  if (!may_be_partial && !kept.records.in_touch_since()) {
    const wire::Problem problem{
        503, "use_incomplete",
        "Redis is down, so these sums would lack some use. Ask again later, or add partial=true."};
    return {.status = problem.status, .type = "application/json", .body = wire::openai_error_body(problem)};
  }
  const auto days = days_in(query);
  if (days) return {.type = "text/csv; charset=utf-8", .body = tenants_csv(runtime, kept.use, *days)};
  const wire::Problem problem{400, "invalid_dates", days.error().message};
  return {.status = problem.status, .type = "application/json", .body = wire::openai_error_body(problem)};
}

// None of these is a GET, so each needs the token.
Page capture_call(const net::Head& request, runtime::Capture& capture) {
  const auto refuse = [](const wire::Problem& problem) {
    return Page{.status = problem.status, .type = "application/json", .body = wire::openai_error_body(problem)};
  };
  if (request.method == "PUT") {
    constexpr std::uint64_t requests_max = 1'000'000;
    const std::string given = parameter(request.target, "requests", "");
    const std::uint64_t requests = wire::JsonView{given}.number<std::uint64_t>().value_or(0);
    if (requests == 0 || requests > requests_max)
      return refuse({400, "invalid_count", "Give requests=N, from 1 to 1,000,000."});
    if (!capture.begin(requests))
      return refuse(
          {409, "capture_running", "Another capture is running. Wait for it, or for 30 s after it was abandoned."});
    return {.type = "application/json", .body = R"({"last":false})"};
  }
  if (request.method != "POST" && request.method != "DELETE")
    return {.status = 405, .body = "use PUT to begin, POST to fetch and DELETE to end\n"};
  const runtime::Capture::Lines lines = capture.take(request.method == "DELETE");
  return {.type = "application/json",
          .body = fmt::format(R"({{"last":{},"left_out":{},"lines":{}}})", lines.are_last, lines.left_out,
                              wire::json_string(lines.text))};
}

std::vector<pool::PoolStatus> statuses_of(const runtime::Runtime& runtime) {
  const auto snapshot = runtime.snapshot();
  std::vector<pool::PoolStatus> pools;
  for (const auto& pool : snapshot->directory.pools()) pools.push_back(pool::status_of(*pool));
  return pools;
}

// These grow with the fleet, so the loop that answers the probes does not write them.
std::optional<Page> report_for(const net::Head& request, const runtime::Runtime& runtime, runtime::Kept& kept) {
  const auto path = request.path();
  if (path == "/metrics")
    return Page{.type = "text/plain; version=0.0.4; charset=utf-8", .body = metrics_text(runtime)};
  if (path == "/api/status") return Page{.type = "application/json", .body = status_json(runtime)};
  if (path == "/api/tenants.csv") return use_page(request.target, runtime, kept);
  if (path == "/api/requests")
    return Page{.type = "application/json",
                .body = requests_json(runtime, parameter(request.target, "pool", ""),
                                      parameter(request.target, "failed", "") == "true")};
  if (constexpr std::string_view one = "/api/requests/"; path.starts_with(one))
    return explanation(runtime, path.substr(one.size()));
  return std::nullopt;
}

Task<> keep_history(runtime::Runtime& runtime, std::shared_ptr<History> history) {
  for (;;) {
    co_await net::sleep_for(History::interval);
    runtime.capture().expire();
    const auto sample = [&runtime] { return statuses_of(runtime); };
    const auto pools = co_await net::Aside(sample);
    history->add(pools, Clock::now());
  }
}

Page page_for(const net::Head& request, std::string_view body, runtime::Runtime& runtime, runtime::Roster& roster,
              runtime::Kept& kept, const History& history) {
  const auto path = request.path();
  if (is_replica_call(path)) {
    auto reply = replica_call(request, body, runtime, roster, kept);
    return {.status = reply.status, .type = "application/json", .body = std::move(reply.body)};
  }
  if (is_warm_call(path)) {
    auto reply = warm_call(request, parameter(request.target, "pool", ""), body, runtime);
    return {.status = reply.status, .type = "application/json", .body = std::move(reply.body)};
  }
  if (request.method != "GET" && request.method != "HEAD") return {.status = 405, .body = "use GET\n"};
  if (path == "/healthz") return {.body = "ok\n"};
  if (path == "/readyz") return readiness(runtime);
  if (path == "/api/history") return history_page(history, request.target);
  if (const auto* file = find_dashboard_file(path))
    return {.type = file->media_type(), .body = std::string(file->content)};
  return {.status = 404,
          .body =
              "This is warmroute's admin port. It serves the dashboard at /, and /healthz, /readyz, /metrics, "
              "/api/status, /api/history, /api/requests, /api/tenants.csv, /api/replicas and /api/warm.\n"};
}

Task<> answer(net::ServerConnection& client, std::string_view body, runtime::Runtime& runtime, runtime::Roster& roster,
              runtime::Kept& kept, const History& history) {
  if (runtime.stage() != runtime::Stage::serving) client.end_keep_alive();
  const net::Head& request = client.request();
  const auto report = [&] { return report_for(request, runtime, kept); };
  const bool may_be_report = request.path() == "/metrics" || request.path().starts_with("/api/");
  std::optional<Page> page;
  if (may_be_report && (request.method == "GET" || request.method == "HEAD")) page = co_await net::Aside(report);
  const auto capture = [&] { return capture_call(request, runtime.capture()); };
  if (request.path() == "/api/capture") page = co_await net::Aside(capture);
  if (!page) page = page_for(request, body, runtime, roster, kept, history);
  std::ignore = co_await client.reply(page->status, page->type, page->body, reply_fields);
}

}  // namespace

Task<> serve(runtime::Runtime& runtime, runtime::Roster& roster, runtime::Kept& kept, net::Listener listener) {
  const auto history = std::make_shared<History>();
  net::spawn(keep_history(runtime, history));
  net::Handler handler = [&runtime, &roster, &kept, history](net::ServerConnection& client, std::string_view body) {
    return answer(client, body, runtime, roster, kept, *history);
  };
  auto serving = serve_guarded(runtime, std::move(listener), std::move(handler));
  co_await std::move(serving);
}

bool is_ready(const runtime::Runtime& runtime) {
  if (runtime.stage() == runtime::Stage::stopping) return false;
  const auto snapshot = runtime.snapshot();
  return std::ranges::any_of(snapshot->directory.pools(), [](const auto& pool) { return pool->health.any_usable(); });
}

}  // namespace warmroute::admin
