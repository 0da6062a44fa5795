#include "watch/keep_warm.hpp"

#include <algorithm>
#include <map>
#include <memory>

#include "core/failover/judgement.hpp"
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

core::Outcome warming_outcome(const Prober::Answer& answer, const wire::ReplyReader& reader) {
  using enum core::Outcome;
  using net::Fault;
  if (!answer) return answer.error() == Fault::closed || answer.error() == Fault::timed_out ? broken : unreachable;
  return core::outcome_of({.status = answer->status, .error_status = reader.error_status()});
}

// A replica's warning lasts until the prefix that it refused is served or withdrawn, whatever others meet meanwhile.
class Refusals {
 public:
  void note(const std::shared_ptr<pool::Pool>& pool, const std::shared_ptr<const pool::Backend>& backend,
            const warming::Order& order, const std::string& trouble) {
    const auto known = by_backend_.find(backend);
    if (!trouble.empty()) {
      by_backend_[backend] = {.pool = pool, .request = order.request, .declared = order.declared};
    } else if (known != by_backend_.end()) {
      // A found prefix may never be sent again.
      if (known->second.declared && known->second.request.lock() != order.request) return;
      by_backend_.erase(known);
    }
    pool->warnings.set(*backend, code, trouble);
  }

  void forget_withdrawn() {
    std::erase_if(by_backend_, [](const auto& entry) {
      const auto& [backend, refusal] = entry;
      const auto pool = refusal.pool.lock();
      if (!pool || !pool->members.has(*backend)) return true;
      if (!refusal.request.expired()) return false;
      pool->warnings.set(*backend, code, "");
      return true;
    });
  }

 private:
  static constexpr const char* code = "warming_failed";

  struct Refusal {
    std::weak_ptr<pool::Pool> pool;
    std::weak_ptr<const warming::Request> request;
    bool declared = false;
  };

  std::map<std::shared_ptr<const pool::Backend>, Refusal> by_backend_;
};

// Lets events speak for the prefix. One that the engine already had was announced long ago, perhaps before we listened,
// and waiting for its blocks in vain would count against the feed.
void bind_loaded(pool::Pool& pool, const pool::Backend& backend, const warming::Order& order, const Usage& usage) {
  const warming::Request& request = *order.request;
  const bool open_ended = request.path == "/v1/completions";
  if (backend.kv_events.empty() || (!open_ended && request.path != "/v1/chat/completions")) return;
  if (!usage.prompt_tokens || !usage.cached_tokens || *usage.cached_tokens > *usage.prompt_tokens / 2) return;
  pool.kv_events.add_unbound(backend, {.prompt = {.ticket = order.ticket,
                                                  .model = request.prompt.model,
                                                  .blocks = request.prompt.blocks,
                                                  .tokens = {},
                                                  .open_ended = open_ended},
                                       .body = request.body,
                                       .form = open_ended ? PromptForm::plain : PromptForm::chat});
}

Task<> send_order(std::shared_ptr<pool::Pool> pool, std::shared_ptr<const pool::Backend> backend, warming::Order order,
                  std::shared_ptr<Refusals> refusals) {
  Prober prober(*backend);
  const std::string_view path = backend->is_container ? "/invocations" : order.request->path;
  const auto answer = co_await prober.post(path, order.request->body, warming_timeout);
  wire::ReplyReader reader;
  if (is_ok(answer)) reader.read_body(answer->body);
  pool->warming.finish(order, warming_outcome(answer, reader), reader.usage());
  bind_loaded(*pool, *backend, order, reader.usage());
  refusals->note(pool, backend, order, warming_trouble(answer));
}

void send_orders(const std::shared_ptr<pool::Pool>& pool, const std::shared_ptr<Refusals>& refusals) {
  const auto orders = pool->warming.plan();
  if (orders.empty()) return;
  const auto backends = pool->members.backends();
  for (const warming::Order& order : orders) {
    const auto backend = std::ranges::find(backends, order.replica, &pool::Backend::id);
    if (backend == backends.end()) {
      pool->warming.finish(order, core::Outcome::cancelled, {});
    } else {
      net::spawn(send_order(pool, *backend, order, refusals));
    }
  }
}

}  // namespace

Task<> keep_warm(const runtime::Runtime& runtime) {
  const auto refusals = std::make_shared<Refusals>();
  while (runtime.stage() == runtime::Stage::serving) {
    refusals->forget_withdrawn();
    for (const auto snapshot = runtime.snapshot(); const auto& pool : snapshot->directory.pools()) {
      if (pool->warming.in_use()) send_orders(pool, refusals);
      pool->warnings.set("warming_breaks_engines", pool->warming.alarm());
    }
    co_await net::sleep_for(warming::Warmer::tick);
  }
}

}  // namespace warmroute::watch
