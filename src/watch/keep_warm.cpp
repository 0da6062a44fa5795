#include "watch/keep_warm.hpp"

#include <algorithm>

#include "net/loop.hpp"
#include "watch/prober.hpp"
#include "wire/reply_reader.hpp"

namespace warmroute::watch {
namespace {

// A long prefix on a CPU may take minutes.
constexpr Duration warming_timeout = 10min;

std::string warming_trouble(const Prober::Answer& answer) {
  if (is_ok(answer) || !answer) return "";  // a replica that is down has a warning of its own
  return "a request to keep a prefix warm got " + describe(answer) +
         (is_denied(answer) ? "; it carries no client's key, so set the pool's api_key_env"
                            : "; check that the engine serves the prefix's model and API, and that the prefix fits "
                              "its context");
}

net::Task<> send_order(std::shared_ptr<runtime::Pool> pool, std::shared_ptr<const runtime::Backend> backend,
                       warming::Order order) {
  Prober prober(*backend);
  const std::string_view path = backend->is_container ? "/invocations" : order.request->path;
  const auto answer = co_await prober.post(path, order.request->body, warming_timeout);
  wire::ReplyReader reader;
  if (is_ok(answer)) reader.read_body(answer->body);
  pool->warming().finish(order, is_ok(answer), reader.usage());
  pool->set_warning(*backend, "warming_failed", warming_trouble(answer));
}

void send_orders(const std::shared_ptr<runtime::Pool>& pool) {
  const auto orders = pool->warming().plan();
  if (orders.empty()) return;
  const auto backends = pool->backends();
  for (const warming::Order& order : orders) {
    const auto backend = std::ranges::find(backends, order.replica, &runtime::Backend::id);
    if (backend == backends.end()) {
      pool->warming().finish(order, /*served=*/false, {});
    } else {
      net::spawn(send_order(pool, *backend, order));
    }
  }
}

}  // namespace

net::Task<> keep_warm(const runtime::Runtime& runtime) {
  while (runtime.stage() == runtime::Stage::serving) {
    for (const auto snapshot = runtime.snapshot(); const auto& pool : snapshot->directory.pools()) {
      if (pool->warming().in_use()) send_orders(pool);
    }
    co_await net::sleep_for(warming::Warmer::tick);
  }
}

}  // namespace warmroute::watch
