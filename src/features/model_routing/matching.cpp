#include "features/model_routing/matching.hpp"

#include <algorithm>
#include <utility>

#include "features/model_routing/model_routing.hpp"
#include "features/tenants/tenants.hpp"
#include "net/aside.hpp"
#include "net/loop.hpp"
#include "request/worker.hpp"
#include "runtime/model_routers.hpp"
#include "wire/embeddings.hpp"

namespace warmroute::features {
namespace {

constexpr Duration request_embedding_timeout = 1s;
constexpr Duration examples_embedding_timeout = 30s;
constexpr std::size_t texts_per_call = 16;

struct EmbeddingFailure {
  std::string cause;
  bool lasts = true;  // false where it is this text's or this moment's
};
using Embedded = Result<std::vector<tasks::Embedding>, EmbeddingFailure>;

// A tenant's text is kept from other tenants' caches here too, or a router's speed would tell what they have asked.
Result<pool::Lease, EmbeddingFailure> lease_for_embedding(Worker& worker, const std::string& model,
                                                          const config::Tenant* tenant, std::string& body) {
  const auto snapshot = worker.snapshot();
  const runtime::Directory& directory = snapshot->directory;
  pool::Pool* pool = directory.pool_for(model);
  if (pool == nullptr || !directory.serves(*pool, model)) return EmbeddingFailure{"is listed by no replica"};
  if (!pool->health.any_usable(model)) return EmbeddingFailure{"has no replica that is up"};
  auto replicas = isolating_replicas(*pool, model, "/v1/embeddings", *snapshot);
  if (!replicas) {
    return EmbeddingFailure{
        "cannot keep tenants' caches apart; if it keeps none, set its pool's tenant_isolation: none"};
  }
  const auto& pools = snapshot->settings->pools;
  const auto settings = std::ranges::find(pools, pool->name, &config::Pool::name);
  if (tenant != nullptr && settings != pools.end() && settings->send_cache_salt) {
    body.insert(body.rfind('}'), R"(,"cache_salt":")" + tenant->cache_salt + '"');
  }
  Fingerprint prompt{.model = model, .size_bytes = static_cast<std::uint32_t>(body.size()), .sized = true};
  prompt.subset = std::move(*replicas);
  auto lease = pool::Lease::take(*pool, prompt, {.route = "embeddings", .read_at = Clock::now()});
  if (!lease || lease->waiting()) return EmbeddingFailure{.cause = "has no replica with room", .lasts = false};
  return std::move(*lease);
}

Task<Embedded> embed(Worker& worker, const std::string& model, std::span<const std::string> texts, Time deadline,
                     const config::Tenant* tenant = nullptr) {
  std::string body = wire::embeddings_request(model, texts);
  auto lease = lease_for_embedding(worker, model, tenant, body);
  if (!lease) co_return lease.error();
  const pool::Backend& backend = *lease->backend();
  std::string fields;
  net::append_field(fields, "Content-Type", "application/json");
  if (!backend.api_key.empty()) net::append_field(fields, "Authorization", "Bearer " + backend.api_key);
  const net::Origin::Fetch call{.method = "POST",
                                .target = backend.is_container ? "/invocations" : "/v1/embeddings",
                                .fields = fields,
                                .body = body,
                                .deadline = deadline};
  lease->note_sent(Clock::now());
  const auto reply = co_await worker.origin(lease->backend()).fetch(call);
  // Our short patience says nothing of the replica, so the lease ends as cancelled.
  if (!reply) co_return EmbeddingFailure{"gave no answer: " + std::string(to_string(reply.error()))};
  lease->finish(core::outcome_of({.status = reply->status}), {});
  if (reply->status != 200) {
    const bool denied = reply->status == 401 || reply->status == 403;
    co_return EmbeddingFailure{.cause = "answered with status " + std::to_string(reply->status) +
                                        (denied ? "; set its pool's api_key_env" : ""),
                               .lasts = denied};
  }
  auto embeddings = wire::read_embeddings(reply->body);
  if (embeddings.size() != texts.size()) co_return EmbeddingFailure{"did not answer with a vector for each text"};
  co_return std::move(embeddings);
}

Task<> embed_examples(std::shared_ptr<Worker> worker, std::shared_ptr<runtime::ModelRouter> router) {
  const config::RouterSettings& settings = router->settings();
  const auto texts = tasks::MeaningMatcher::texts_to_embed(settings.tasks);
  std::vector<tasks::Embedding> all;
  while (all.size() < texts.size()) {
    const auto batch = std::span(texts).subspan(all.size(), std::min(texts_per_call, texts.size() - all.size()));
    const Time deadline = Clock::now() + examples_embedding_timeout;
    const auto some = co_await embed(*worker, settings.embeddings_model, batch, deadline);
    if (!some || (!all.empty() && some->front().size() != all.front().size())) {
      router->embedding_failed(some ? "answered with vectors of different widths" : some.error().cause, Clock::now());
      co_return;
    }
    all.insert(all.end(), some->begin(), some->end());
  }
  const auto fit = [&] { return std::make_shared<const tasks::MeaningMatcher>(settings.tasks, all); };
  auto meanings = co_await net::Aside(fit);
  router->set_meanings(std::move(meanings));
}

TaskMatch match_by_words(const runtime::ModelRouter& router, std::span<const std::string> turns) {
  const config::RouterSettings& settings = router.settings();
  TaskMatch match{.method = "lexical", .embeddings = settings.embeddings_model.empty() ? "not-set" : "unavailable"};
  for (const std::string& turn : turns) {
    if (const auto task = router.words().match(turn)) match.task = &settings.tasks[*task];
    // Most turns match nothing here, and one with a subject of its own must not take an earlier one's task.
    if (match.task != nullptr || !tasks::WordMatcher::says_little(turn)) break;
  }
  return match;
}

std::string unlisted_models_warning(const runtime::ModelRouter& router, const runtime::Directory& directory) {
  if (!directory.complete()) return "";
  for (const std::string_view model : router.models()) {
    const pool::Pool* pool = directory.pool_for(model);
    if (pool != nullptr && directory.serves(*pool, model)) continue;
    return "no replica lists its model " + std::string(model) + "; compare the name with /v1/models";
  }
  return "";
}

}  // namespace

Task<TaskMatch> match_task(Worker& worker, runtime::ModelRouter& router, std::span<const std::string> turns,
                           const config::Tenant* tenant) {
  const auto meanings = router.meanings();
  if (!meanings) co_return match_by_words(router, turns);
  const Time deadline = Clock::now() + request_embedding_timeout;
  // One at a time, since the first nearly always settles it.
  for (std::size_t turn = 0; turn < turns.size(); ++turn) {
    const auto text = turns.subspan(turn, 1);
    const auto embedded = co_await embed(worker, router.settings().embeddings_model, text, deadline, tenant);
    if (!embedded || embedded->front().size() != meanings->width()) {
      const auto failure = embedded ? EmbeddingFailure{"answered with vectors of different widths"} : embedded.error();
      if (failure.lasts) router.drop_meanings(*meanings, failure.cause);
      co_return match_by_words(router, turns);
    }
    if (const auto task = meanings->match(embedded->front())) {
      co_return TaskMatch{.task = &router.settings().tasks[*task], .method = "embeddings"};
    }
  }
  co_return TaskMatch{.method = "embeddings"};
}

Task<> tend_routers(std::shared_ptr<Worker> worker) {
  for (;;) {
    for (const auto snapshot = worker->snapshot(); const auto& router : snapshot->routers) {
      router->set_warning("model_not_listed", unlisted_models_warning(*router, snapshot->directory));
      if (router->claim_embedding(Clock::now())) net::spawn(embed_examples(worker, router));
    }
    co_await net::sleep_for(Worker::look_interval);
  }
}

}  // namespace warmroute::features
