#include "apis/endpoint.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <vector>

#include "apis/apis.hpp"
#include "apis/problems.hpp"
#include "base/rendezvous.hpp"
#include "wire/json_text.hpp"

namespace warmroute::apis {
namespace {

constexpr std::string_view prefix_aware_id_field = "x-amzn-sagemaker-prefix-aware-id";
constexpr std::size_t name_bytes_shown_max = 200;

struct Variant {
  const config::Pool* settings;
  pool::Pool* pool;
};

using Variants = std::vector<Variant>;

Variants variants_of(std::string_view endpoint, const runtime::Snapshot& snapshot) {
  Variants variants;
  for (const config::Pool& settings : snapshot.settings->pools) {
    if (settings.endpoint != endpoint) continue;
    if (auto* pool = snapshot.directory.pool_named(settings.name)) variants.push_back({&settings, pool});
  }
  return variants;
}

// False, and no change, if that would leave none.
bool narrow(Variants& variants, const auto& is_wanted) {
  if (std::ranges::none_of(variants, is_wanted)) return false;
  std::erase_if(variants, [&](const Variant& variant) { return !is_wanted(variant); });
  return true;
}

wire::Problem not_found(std::string code, std::string_view kind, std::string_view name,
                        const std::set<std::string_view>& known) {
  return {404, std::move(code),
          fmt::format("{} \"{}\" not found. Known: {}.", kind, name.substr(0, name_bytes_shown_max),
                      fmt::join(known, ", "))};
}

// Keeps the variants that serve the name. If there are none, keeps those that it can only mean.
bool narrow_by_model(Variants& variants, const runtime::Directory& directory, std::string_view model,
                     bool is_component) {
  const auto serves = [&](const Variant& each) { return directory.serves(*each.pool, model); };
  const auto is_container = [&](const Variant& each) { return !directory.lists_any(*each.pool); };
  if (is_component) return narrow(variants, serves) || std::ranges::all_of(variants, is_container);
  // The operator has declared that a variant without a list stands in for the endpoint's others.
  if (std::ranges::any_of(variants, serves) || std::ranges::all_of(variants, is_container)) {
    return narrow(variants, [&](const Variant& each) { return serves(each) || is_container(each); });
  }
  const auto may_be_meant = [&](const Variant& each) { return directory.can_only_mean(*each.pool, model); };
  if (model.empty()) return narrow(variants, may_be_meant);
  // A variant without a list, even one that is down, may be the one that has it.
  return narrow(variants, is_container) || std::ranges::all_of(variants, may_be_meant);
}

wire::Problem model_not_served(const Variants& variants, const runtime::Directory& directory, std::string_view model,
                               bool is_component) {
  std::set<std::string_view> known;
  for (const Variant& variant : variants) {
    const auto replicas = directory.replicas_of(*variant.pool);
    const auto is_silent = [](const runtime::ListedReplica& replica) { return replica.names.empty(); };
    if (!model.empty() && (replicas.empty() || std::ranges::any_of(replicas, is_silent))) {
      return {503, "no_replica",
              "No replica of the endpoint lists that model, and some have listed none yet. Try again shortly."};
    }
    for (const auto& each : directory.models()) {
      if (directory.lists(*variant.pool, each.id)) known.insert(each.id);
    }
  }
  if (!model.empty()) return not_found("model_not_found", is_component ? "Inference component" : "Model", model, known);
  return {404, "model_not_found",
          fmt::format("The request names no model or inference component. Known: {}.", fmt::join(known, ", "))};
}

// A session stays on its variant.
pool::Pool* draw(const Variants& variants, Hash key) {
  const auto rank = [key](const Variant& variant) {
    return rendezvous_rank(key, hash_bytes(variant.settings->variant), variant.settings->weight);
  };
  return std::ranges::min_element(variants, {}, rank)->pool;
}

}  // namespace

EndpointCall::EndpointCall(const Context& context, Destination destination, std::string target)
    : Call(context, {}), destination_(std::move(destination)), request_(context.request) {
  request_.target = std::move(target);
  inner_ = call_for(inner_context());
  engine_request_ = &request_;
  route_ = inner_->route();
  speak_as_inner();
}

void EndpointCall::speak_as_inner() {
  dialect_ = inner_->dialect();
  dialect_.request_id_field = Dialect().request_id_field;
}

void EndpointCall::reroute(Route route) {
  inner_ = call_for(inner_context());
  if (inner_->route().api != route.api) inner_ = std::make_unique<Call>(inner_context(), route);
  route_ = route;
  speak_as_inner();
}

Fingerprint EndpointCall::fingerprint(prompt::Reader& reader, std::string_view body) {
  Fingerprint prompt = inner_->fingerprint(reader, body);
  note_body(prompt, body);
  if (const std::string& component = destination_.component; !component.empty() && component != prompt.model) {
    replaces_model_ = !prompt.model.empty() || this->body() == Body::unreadable;
    contradicts_component_ = replaces_model_ && !naming_component(body);
    prompt.model = component;
    const Hash scope = hash_bytes(component);
    for (Block& block : prompt.blocks) block.hash = chain(scope, block.hash);
  }
  if (const Hash id = with_prefix_aware_id(0); id != 0) prompt.hint = chain(hash_bytes(prompt.model), id);
  return prompt;
}

Hash EndpointCall::with_prefix_aware_id(Hash key) const {
  const std::string_view id = request_.fields.find(prefix_aware_id_field).value_or("");
  return id.empty() ? key : chain(key, hash_bytes(id));
}

Hash EndpointCall::head_hash(prompt::Reader& reader, std::string_view body, std::uint32_t length) {
  return with_prefix_aware_id(inner_->head_hash(reader, body, length));
}

PoolChoice EndpointCall::pool_for(const Fingerprint& prompt, Pools except) {
  const runtime::Snapshot& snapshot = context_.snapshot;
  const runtime::Directory& directory = snapshot.directory;
  std::set<std::string_view> known;
  Variants variants = variants_of(destination_.endpoint, snapshot);
  if (variants.empty()) {
    for (const config::Pool& pool : snapshot.settings->pools) known.insert(pool.endpoint);
    return not_found("endpoint_not_found", "Endpoint", destination_.endpoint, known);
  }

  const auto target = request_.fields.find("x-amzn-sagemaker-target-variant");
  if (!narrow(variants, [&](const Variant& each) {
        return target ? each.settings->variant == *target : each.settings->weight > 0;
      })) {
    for (const Variant& each : variants) known.insert(each.settings->variant);
    return not_found("variant_not_found", "Variant", target.value_or(""), known);
  }
  const bool is_component = !destination_.component.empty();
  const bool needs_model = is_component || is_about_a_model();
  if (needs_model && !narrow_by_model(variants, directory, prompt.model, is_component)) {
    return model_not_served(variants, directory, prompt.model, is_component);
  }
  const bool unclear = is_component ? contradicts_component_ : needs_model && body() == Body::unreadable;
  if (unclear && !narrow(variants, [&](const Variant& each) { return directory.takes_every_name(*each.pool); })) {
    return unreadable_model();
  }
  if (!narrow(variants, [&](const Variant& each) { return std::ranges::count(except, each.pool) == 0; })) {
    return wire::Problem{503, "no_replica", "No variant of the endpoint could be reached."};
  }
  if (variants.size() == 1) return variants.front().pool;
  narrow(variants, [&](const Variant& each) { return each.pool->health.any_usable(prompt.model); });
  return draw(variants, prompt.hint != 0 ? prompt.hint : static_cast<Hash>(Clock::now().time_since_epoch().count()));
}

// An OpenAI server knows nothing of components, and would answer with another model than the one asked for.
std::optional<prompt::Splice> EndpointCall::naming_component(std::string_view body) const {
  return prompt::splice_to_set(body, "model", wire::json_string(destination_.component));
}

void EndpointCall::edit(const pool::Pool& pool, prompt::EditedBody& body) {
  const bool names_models = route().api != prompt::Api::inputs && route().api != prompt::Api::bytes;
  if ((names_models || replaces_model_) && context_.snapshot.directory.lists(pool, destination_.component)) {
    body.edit(naming_component(body.text()));
  } else {
    inner_->edit(pool, body);
  }
}

std::unique_ptr<ReplyEditor> EndpointCall::edit_reply(const net::Head& reply, const pool::Lease* lease) {
  const config::Pool* settings = lease == nullptr ? nullptr : context_.snapshot.settings_of(lease->pool());
  reply_fields_.clear();
  if (settings != nullptr && !settings->variant.empty())
    net::append_field(reply_fields_, "x-Amzn-Invoked-Production-Variant", settings->variant);
  return inner_->edit_reply(reply, lease);
}

}  // namespace warmroute::apis
