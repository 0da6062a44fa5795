// What an Exchange does for a request whose model is a router: in place of admit, and when a model fails.

#include "proxy/routers/model_choice.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "proxy/exchange.hpp"
#include "proxy/problems.hpp"
#include "runtime/model_routers.hpp"
#include "tasks/question.hpp"
#include "wire/json_text.hpp"

namespace warmroute::proxy {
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

// X-Model-Affinity names one of the router's models, or a session that stays with the model that it got first.
std::string_view pinned_model(std::string_view affinity, Hash scope, ModelChoice& choice) {
  if (affinity.empty()) return {};
  const auto& models = choice.router->models();
  if (const auto named = std::ranges::find(models, affinity); named != models.end()) return *named;
  choice.session = chain(scope, hash_bytes(affinity));
  const auto pin = choice.router->sessions().find(choice.session);
  if (!pin) return {};
  for (const config::Task& task : choice.router->settings().tasks) {
    if (hash_bytes(task.name) == pin->pool) choice.match.task = &task;
  }
  const auto model = std::ranges::find(models, pin->replica, hash_bytes);
  return model == models.end() ? std::string_view() : *model;
}

std::string_view reason_to_fall_back(const config::Task* task, std::string_view pinned) {
  return task == nullptr && pinned.empty() ? "no-match" : fallback_reason;
}

bool needs_weighing(const config::Task& task) {
  return task.prefer != config::Preference::first && task.models.size() > 1;
}

}  // namespace

void ModelChoice::take(const tasks::Offer& offer) {
  taken = &offer;
  if (session == 0) return;
  const runtime::Owner pin{.pool = hash_bytes(task_name(match)), .replica = hash_bytes(offer.model)};
  router->sessions().note(session, pin, pinned_sessions_max);
}

void ModelChoice::append_fields(std::string& lines) const {
  if (match.task != nullptr) net::append_field(lines, "x-warmroute-task", match.task->name);
  if (!match.method.empty()) net::append_field(lines, "x-warmroute-matched-by", match.method);
  if (taken == nullptr) return;
  net::append_field(lines, "x-warmroute-model", taken->model);
  net::append_field(lines, "x-warmroute-model-reason", taken->reason);
}

void ModelChoice::count() const {
  if (taken != nullptr) router->count(task_name(match), taken->model, taken->reason);
}

net::Task<bool> Exchange::admit_by_router() {
  record_.phase = telemetry::Phase::admit;
  runtime::ModelRouter* router = router_for(prompt_.model, *snapshot_);
  if (router == nullptr) co_return fail(unknown_router(*snapshot_, tenant_), telemetry::End::gateway);
  choice_ = std::make_unique<ModelChoice>(ModelChoice{.router = router});
  const auto affinity = client_.request().fields.find("x-model-affinity").value_or("");
  std::string_view pinned = pinned_model(affinity, /*scope=*/prompt_.tenant, *choice_);
  if (!config::may_use(tenant_, pinned)) pinned = {};
  const auto question = tasks::read_question(body_.bytes.view());
  if (pinned.empty()) choice_->match = co_await match_task(worker_, *router, question.turns);
  if (cut_off_) co_return fail(shutting_down(), telemetry::End::gateway);

  if (!within_cap()) co_return false;  // again, since others may have spent it meanwhile

  auto problem = gather_offers(pinned, question.output_tokens);
  if (!problem) problem = take_next_offer();
  co_return !problem || fail(std::move(*problem), telemetry::End::gateway);
}

std::optional<wire::Problem> Exchange::gather_offers(std::string_view pinned, std::uint32_t output_tokens) {
  auto& offers = choice_->offers;
  const bool continues = prompt_.continues != 0;
  std::optional<wire::Problem> problem;
  const auto add = [&](std::string_view model, std::string_view reason, bool weighed) {
    if (!config::may_use(tenant_, model) || std::ranges::count(offers, model, &tasks::Offer::model) > 0) return;
    tasks::Offer& offer = offers.emplace_back(tasks::Offer{.model = model, .reason = reason});
    // Blocks are hashed with their model, so to weigh an offer is to read the prompt again.
    Fingerprint unread{.model = std::string(model)};
    unread.tenant = prompt_.tenant;
    Fingerprint& prompt = weighed && set_model(model) ? prompt_ : unread;
    const auto pool = call_->choose_pool(prompt, {});
    if (!pool && pool.error().code.starts_with("stored_response")) problem = pool.error();
    if (!pool || !snapshot_->directory.may_serve(**pool, model)) return;
    offer.forecast = (*pool)->forecast(prompt);
    offer.prompt_bytes = prompt.size_bytes;
  };

  if (!pinned.empty()) add(pinned, affinity_reason, false);
  const config::Task* task = choice_->match.task;
  if (task != nullptr) {
    const bool weighed = pinned.empty() && needs_weighing(*task);
    const auto reason = config::preference_names.at(static_cast<std::size_t>(task->prefer));
    for (const std::string& model : task->models) add(model, reason, weighed);
    if (weighed) tasks::rank(offers, task->prefer, snapshot_->settings->prices, output_tokens);
  }
  const auto reason = reason_to_fall_back(task, pinned);
  for (const std::string& model : choice_->router->settings().fallback_models) add(model, reason, false);
  // Only the replica that holds a stored response can go on with it, whatever the task has become.
  if (continues && worker_.runtime().owners().find(prompt_.continues)) {
    for (const std::string_view model : choice_->router->models()) add(model, "stored", false);
  }
  if (offers.empty()) return no_model_allowed(*choice_->router);
  tasks::put_ready_first(offers);
  return problem;
}

// False if the body's model cannot be set.
bool Exchange::set_model(std::string_view model) {
  edits_.undo(body_.bytes);
  hides_usage_ = false;
  if (const auto splice = prompt::splice_to_set(body_.bytes.view(), "model", wire::json_string(model))) {
    BodyEdits().apply(*splice, body_.bytes);  // for good: undoing it would name the router to another pool
  }
  read_prompt();
  return prompt_.model == model;
}

// Gives a lease, or else what to tell the client.
std::optional<wire::Problem> Exchange::take_next_offer() {
  wire::Problem problem = no_model_to_route_to(*choice_->router);
  while (choice_->tried < choice_->offers.size()) {
    const tasks::Offer& offer = choice_->offers[choice_->tried++];
    if (!set_model(offer.model)) {
      return wire::Problem{400, "malformed_request", "A request to a router must be a JSON object with one \"model\"."};
    }
    const auto pool = call_->choose_pool(prompt_, {});
    if (!pool) continue;
    const auto refusal = admit_to(**pool);
    if (!refusal) {
      choice_->take(offer);
      unreachable_pools_.clear();
      return std::nullopt;
    }
    problem = refused(*refusal, (*pool)->name());
  }
  return problem;
}

// Moves the request to the router's next model. If none takes it, all stays as it was.
bool Exchange::fall_back(core::Outcome outcome) {
  if (!choice_ || choice_->tried == choice_->offers.size() || client_.reply_began()) return false;
  runtime::Lease failed = std::move(*lease_);
  const std::string sent(body_.bytes.view());
  auto before = std::tuple(edits_, prompt_, hides_usage_);
  if (!take_next_offer()) {
    failed.finish(outcome, {});
    return true;
  }
  lease_.emplace(std::move(failed));
  body_.bytes.truncate(0);
  body_.bytes.append(sent);
  std::tie(edits_, prompt_, hides_usage_) = std::move(before);
  return false;
}

}  // namespace warmroute::proxy
