#include "admin/admin.hpp"

#include <algorithm>

#include "admin/guarded_server.hpp"

namespace warmroute::admin {
namespace {

struct Page {
  unsigned status = 200;
  std::string_view type = "text/plain; charset=utf-8";
  std::string body;
};

Page page_for(const net::Head& request, const runtime::Runtime& runtime) {
  const auto path = request.path();
  if (request.method != "GET" && request.method != "HEAD") return {.status = 405, .body = "use GET\n"};
  if (path == "/healthz") return {.body = "ok\n"};
  if (path == "/readyz")
    return is_ready(runtime) ? Page{.body = "ready\n"} : Page{.status = 503, .body = "no replica is usable\n"};
  if (path == "/metrics") return {.type = "text/plain; version=0.0.4; charset=utf-8", .body = metrics_text(runtime)};
  if (path == "/api/status") return {.type = "application/json", .body = status_json(runtime)};
  return {.status = path == "/" ? 200U : 404U,
          .body = "This is warmroute's admin port. It serves /healthz, /readyz, /metrics and /api/status.\n"};
}

net::Task<> answer(net::ServerConnection& client, const runtime::Runtime& runtime) {
  const Page page = page_for(client.request(), runtime);
  std::ignore = co_await client.reply(page.status, page.type, page.body, reply_fields);
}

}  // namespace

net::Task<> serve(runtime::Runtime& runtime, net::Listener listener) {
  return serve_guarded(runtime, std::move(listener),
                       [&runtime](net::ServerConnection& client, std::string_view) { return answer(client, runtime); });
}

bool is_ready(const runtime::Runtime& runtime) {
  const auto snapshot = runtime.snapshot();
  return std::ranges::any_of(snapshot->directory.pools(), [](const auto& pool) { return pool->any_usable(); });
}

}  // namespace warmroute::admin
