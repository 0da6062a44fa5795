#include "features/model_routing/model_routing.hpp"

#include <algorithm>
#include <utility>

#include "apis/problems.hpp"
#include "features/tenants/tenants.hpp"
#include "runtime/model_routers.hpp"
#include "tasks/question.hpp"
#include "wire/json_text.hpp"

namespace warmroute::features {
namespace {

constexpr std::size_t pinned_sessions_max = 200'000;
constexpr std::string_view affinity_reason = "affinity";
constexpr std::string_view fallback_reason = "fallback";

std::string_view task_name(const TaskMatch& match) {
  return match.task == nullptr ? std::string_view() : std::string_view(match.task->name);
}

runtime::ModelRouter* router_for(std::string_view model, const runtime::Snapshot& snapshot) {
  const std::string_view name = model.substr(config::router_prefix.size());
  const auto found = std::ranges::find_if(snapshot.routers, [&](auto& each) { return each->settings().name == name; });
  return found == snapshot.routers.end() ? nullptr : found->get();
}

wire::Problem unknown_router(const runtime::Snapshot& snapshot, const config::Tenant* tenant) {
  std::string message = "There is no router of that name. Known routers:";
  for (const auto& router : snapshot.routers) {
    const std::string name = std::string(config::router_prefix) + router->settings().name;
    if (config::may_use(tenant, name)) message.append(" ").append(name);
  }
  if (message.ends_with(':')) message += " none";
  return {404, "model_not_found", message + "."};
}

wire::Problem no_model_to_route_to(const runtime::ModelRouter& router) {
  return {503, "no_replica",
          "No replica serves a model that router:" + router.settings().name +
              " may choose for this request. Compare its models with /v1/models."};
}

wire::Problem no_model_allowed(const runtime::ModelRouter& router) {
  return {403, "model_not_allowed",
          "This tenant may use none of the models that router:" + router.settings().name +
              " has for this request. Add one of its fallback_models to the tenant's models."};
}

std::string_view reason_to_fall_back(const config::Task* task, std::string_view pinned) {
  return task == nullptr && pinned.empty() ? "no-match" : fallback_reason;
}

bool needs_weighing(const config::Task& task) {
  return task.prefer != config::Preference::first && task.models.size() > 1;
}

bool concerns_every_model(const wire::Problem& problem) {
  return problem.code.starts_with("stored_response") && problem.code != "stored_response_of_other_model";
}

}  // namespace

Task<bool> ModelChoice::admit() {
  request_.report.record.phase = telemetry::Phase::admit;
  router_ = router_for(request_.prompt.model, *request_.snapshot);
  if (router_ == nullptr) co_return request_.fail(unknown_router(*request_.snapshot, request_.caller.tenant));
  std::string_view pinned = pinned_model();
  if (!config::may_use(request_.caller.tenant, pinned)) pinned = {};
  const auto read = [this] { return tasks::read_question(request_.body.bytes()); };
  const auto question = co_await request_.body.read(read);
  if (pinned.empty()) match_ = co_await match_task(request_.worker, *router_, question.turns, request_.caller.tenant);
  label_reply();
  if (request_.waits.is_cut_off) co_return request_.fail(apis::shutting_down());

  if (!within_cap(request_)) co_return false;  // again, since others may have spent it meanwhile

  auto problem = co_await gather_offers(pinned, question.output_tokens);
  if (!problem) problem = co_await take_next_offer();
  co_return !problem || request_.fail(std::move(*problem));
}

// X-Model-Affinity names one of the router's models, or a session that stays with the model that it got first.
std::string_view ModelChoice::pinned_model() {
  const auto affinity = request_.client.request().fields.find("x-model-affinity").value_or("");
  if (affinity.empty()) return {};
  const auto& models = router_->models();
  if (const auto named = std::ranges::find(models, affinity); named != models.end()) return *named;
  session_ = chain(request_.prompt.tenant, hash_bytes(affinity));
  const auto pin = router_->sessions().find(session_);
  if (!pin) return {};
  for (const config::Task& task : router_->settings().tasks) {
    if (hash_bytes(task.name) == pin->pool) match_.task = &task;
  }
  const auto model = std::ranges::find(models, pin->replica, hash_bytes);
  return model == models.end() ? std::string_view() : *model;
}

void ModelChoice::add_offer(std::string_view model, std::string_view reason) {
  if (!config::may_use(request_.caller.tenant, model) || std::ranges::count(offers_, model, &tasks::Offer::model) > 0)
    return;
  offers_.push_back({.model = model, .reason = reason});
}

// Gives a problem that no other model would mend, if it meets one.
Task<std::optional<wire::Problem>> ModelChoice::forecast_offers(std::size_t first, bool weighed) {
  std::optional<wire::Problem> problem;
  for (tasks::Offer& offer : std::span(offers_).subspan(first)) {
    // Blocks are hashed with their model, so to weigh an offer is to read the prompt again.
    Fingerprint unread{.model = std::string(offer.model), .tenant = request_.prompt.tenant};
    bool is_read = false;
    if (weighed) is_read = co_await set_model(offer.model);
    Fingerprint& prompt = is_read ? request_.prompt : unread;
    const auto pool = choose_pool(request_, prompt);
    if (!pool && concerns_every_model(pool.error())) problem = pool.error();
    if (!pool || !request_.snapshot->directory.serves(**pool, offer.model)) continue;
    offer.forecast = pool::forecast(**pool, prompt);
    offer.prompt_bytes = prompt.size_bytes;
  }
  co_return problem;
}

Task<std::optional<wire::Problem>> ModelChoice::gather_offers(std::string_view pinned, std::uint32_t output_tokens) {
  const Hash continues = request_.prompt.continues;
  const config::Task* task = match_.task;
  if (!pinned.empty()) add_offer(pinned, affinity_reason);
  if (task != nullptr) {
    const auto reason = config::preference_names.at(static_cast<std::size_t>(task->prefer));
    for (const std::string& model : task->models) add_offer(model, reason);
  }
  const bool weighed = task != nullptr && pinned.empty() && needs_weighing(*task);
  auto problem = co_await forecast_offers(0, weighed);
  if (weighed) tasks::rank(offers_, task->prefer, request_.settings().prices, output_tokens);

  const std::size_t preferred = offers_.size();
  for (const std::string& model : router_->settings().fallback_models)
    add_offer(model, reason_to_fall_back(task, pinned));
  // Only the replica that holds a stored response can go on with it, whatever the task has become.
  if (continues != 0 && request_.worker.runtime().owners().find(continues)) {
    for (const std::string_view model : router_->models()) add_offer(model, "stored");
  }
  auto later_problem = co_await forecast_offers(preferred, false);
  if (offers_.empty()) co_return no_model_allowed(*router_);
  tasks::put_ready_first(offers_);
  if (later_problem) problem = std::move(later_problem);
  co_return problem;
}

// False if the body's model cannot be set.
Task<bool> ModelChoice::set_model(std::string_view model) {
  const auto name_model = [&] {
    prompt::EditedBody body(request_.body.bytes(), given_edits_);
    body.set_member("model", wire::json_string(model));
    return std::move(body).splices();
  };
  request_.body.edits = co_await request_.body.read(name_model);
  co_await placer_.read_prompt();
  co_return request_.prompt.model == model;
}

Task<bool> ModelChoice::place_next() {
  const auto problem = co_await take_next_offer();
  co_return !problem;
}

// Gives a lease, or else what to tell the client.
Task<std::optional<wire::Problem>> ModelChoice::take_next_offer() {
  wire::Problem problem = no_model_to_route_to(*router_);
  while (has_next()) {
    const tasks::Offer& offer = offers_[tried_++];
    const bool is_set = co_await set_model(offer.model);
    if (!is_set) {
      co_return wire::Problem{400, "malformed_request",
                              "A request to a router must be a JSON object with one \"model\"."};
    }
    const auto pool = choose_pool(request_, request_.prompt);
    if (!pool && pool.error().code == "no_tenant_isolation") problem = pool.error();
    // A name that nobody lists would be answered by the only model there is.
    if (!pool || !request_.snapshot->directory.serves(**pool, offer.model)) continue;
    const auto refusal = co_await placer_.try_pool(**pool);
    if (!refusal) {
      take(offer);
      co_return std::nullopt;
    }
    problem = apis::refused(*refusal, (*pool)->name);
  }
  co_return problem;
}

void ModelChoice::take(const tasks::Offer& offer) {
  taken_ = &offer;
  label_reply();
  if (session_ == 0) return;
  const runtime::Owner pin{.pool = hash_bytes(task_name(match_)), .replica = hash_bytes(offer.model)};
  router_->sessions().note(session_, pin, pinned_sessions_max);
}

void ModelChoice::label_reply() {
  std::string& lines = request_.report.labels;
  lines.clear();
  if (match_.task != nullptr) net::append_field(lines, "x-warmroute-task", match_.task->name);
  if (!match_.method.empty()) net::append_field(lines, "x-warmroute-matched-by", match_.method);
  if (!match_.embeddings.empty()) net::append_field(lines, "x-warmroute-embeddings", match_.embeddings);
  if (taken_ == nullptr) return;
  net::append_field(lines, "x-warmroute-model", taken_->model);
  net::append_field(lines, "x-warmroute-model-reason", taken_->reason);
}

void ModelChoice::count() const { router_->count(task_name(match_), taken_->model, taken_->reason); }

}  // namespace warmroute::features
