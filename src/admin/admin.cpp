#include "admin/admin.hpp"

#include <algorithm>

#include "admin/guarded_server.hpp"
#include "admin/replica_calls.hpp"
#include "base/percent.hpp"
#include "wire/error_body.hpp"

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
  const wire::Problem problem{404, "request_not_found",
                              "No recent request has this id. Each pool keeps its last 1,000 that reached a replica."};
  return {.status = problem.status, .type = "application/json", .body = wire::openai_error_body(problem)};
}

Page page_for(const net::Head& request, std::string_view body, runtime::Runtime& runtime, runtime::Roster& roster) {
  const auto path = request.path();
  if (is_replica_call(path)) {
    auto reply = replica_call(request, body, runtime, roster);
    return {.status = reply.status, .type = "application/json", .body = std::move(reply.body)};
  }
  if (request.method != "GET" && request.method != "HEAD") return {.status = 405, .body = "use GET\n"};
  if (path == "/healthz") return {.body = "ok\n"};
  if (path == "/readyz") return readiness(runtime);
  if (path == "/metrics") return {.type = "text/plain; version=0.0.4; charset=utf-8", .body = metrics_text(runtime)};
  if (path == "/api/status") return {.type = "application/json", .body = status_json(runtime)};
  if (path == "/api/requests") return {.type = "application/json", .body = requests_json(runtime)};
  if (constexpr std::string_view one = "/api/requests/"; path.starts_with(one))
    return explanation(runtime, path.substr(one.size()));
  return {
      .status = path == "/" ? 200U : 404U,
      .body =
          "This is warmroute's admin port. It serves /healthz, /readyz, /metrics, /api/status and /api/replicas.\n"};
}

net::Task<> answer(net::ServerConnection& client, std::string_view body, runtime::Runtime& runtime,
                   runtime::Roster& roster) {
  if (runtime.stage() != runtime::Stage::serving) client.end_keep_alive();
  const Page page = page_for(client.request(), body, runtime, roster);
  std::ignore = co_await client.reply(page.status, page.type, page.body, reply_fields);
}

}  // namespace

net::Task<> serve(runtime::Runtime& runtime, runtime::Roster& roster, net::Listener listener) {
  return serve_guarded(runtime, std::move(listener), [&](net::ServerConnection& client, std::string_view body) {
    return answer(client, body, runtime, roster);
  });
}

bool is_ready(const runtime::Runtime& runtime) {
  if (runtime.stage() == runtime::Stage::stopping) return false;
  const auto snapshot = runtime.snapshot();
  return std::ranges::any_of(snapshot->directory.pools(), [](const auto& pool) { return pool->any_usable(); });
}

}  // namespace warmroute::admin
