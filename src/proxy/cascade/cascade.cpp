#include "proxy/cascade/cascade.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "proxy/cascade/draft.hpp"
#include "proxy/cascade/repliers.hpp"
#include "proxy/problems.hpp"
#include "wire/json_text.hpp"

namespace warmroute::proxy {
namespace {

// In the order of Verdict.
constexpr auto verdict_names =
    std::to_array<std::string_view>({"confident", "unsure", "failed", "no-logprobs", "too-large"});

wire::Problem no_large_model(const config::Cascade& cascade) {
  return {503, "no_replica",
          fmt::format("The cascade \"{}\" needs its large_model, and no replica has listed that.", cascade.name)};
}

void ask_model(const std::string& model, net::Buffer& body) {
  const auto splice = prompt::splice_to_set(body.view(), "model", wire::json_string(model));
  if (splice) BodyEdits().apply(*splice, body);
}

}  // namespace

net::Task<> Cascade::serve(Exchange& outer) {
  Cascade cascade(outer);
  outer.prompt_.blocks = std::vector<Block>();  // a recording is of what the engines get
  if (auto problem = cascade.find_settings()) {
    outer.fail(std::move(*problem), telemetry::End::gateway);
    co_return;
  }
  outer.identify(std::nullopt);
  const auto verdict = co_await cascade.ask_small_model();
  if (verdict && *verdict != Verdict::confident) co_await cascade.ask_large_model(*verdict);
}

std::optional<wire::Problem> Cascade::find_settings() {
  const auto& cascades = outer_.snapshot_->settings->cascades;
  const auto name = std::string_view(outer_.prompt_.model).substr(config::cascade_prefix.size());
  const auto found = std::ranges::find(cascades, name, &config::Cascade::name);
  if (found == cascades.end()) {
    return wire::Problem{404, "model_not_found",
                         fmt::format("The settings have no cascade named \"{}\".", name.substr(0, 200))};
  }
  settings_ = &*found;

  const Call& call = *outer_.call_;
  const auto api = call.route().api;
  if ((api != prompt::Api::chat && api != prompt::Api::completions) || call.wraps_errors() || call.reframes()) {
    return wire::Problem{400, "cascade_unsupported",
                         "A cascade answers only /v1/chat/completions and /v1/completions. Name a model here."};
  }
  std::array<std::string_view, 2> members;
  if (!prompt::JsonTree().locate(outer_.body_.bytes.view(), std::array<std::string_view, 2>{"model", "logprobs"},
                                 members)) {
    return wire::Problem{400, "cascade_unsupported",
                         R"(A cascade needs a body that is one JSON object, with no second "model" or "logprobs".)"};
  }
  return std::nullopt;
}

// A name that nobody lists may be forwarded to the only model there is, and the reply would then name the wrong one.
bool Cascade::is_served(const std::string& model) const {
  const runtime::Directory& directory = outer_.snapshot_->directory;
  const runtime::Pool* pool = directory.pool_for(model);
  return pool != nullptr && (directory.lists(*pool, model) || !directory.lists_any(*pool));
}

net::Task<std::optional<Cascade::Verdict>> Cascade::ask_small_model() {
  if (!is_served(settings_->small_model)) co_return Verdict::failed;
  net::ByteBudget* budget = outer_.worker_.server_limits().body.budget;
  net::Body body{.claim = net::ByteBudget::Claim(budget)};
  if (!body.claim.grow_to(outer_.body_.bytes.size())) co_return Verdict::too_large;
  body.bytes.append(outer_.body_.bytes.view());
  ask_model(settings_->small_model, body.bytes);
  const bool hides_logprobs = ask_for_logprobs(outer_.call_->route().api, body.bytes);

  HeldReply held(outer_.client_, budget);
  co_await call(held, body);
  if (held.client_left()) co_return std::nullopt;
  if (held.too_large()) co_return Verdict::too_large;
  if (!held.succeeded()) co_return Verdict::failed;

  const bool events = held.carries_events();
  const Draft draft(held.body(), events);
  mean_logprob_ = draft.mean_logprob();
  if (!mean_logprob_) co_return draft.failed() ? Verdict::failed : Verdict::no_logprobs;
  if (*mean_logprob_ < settings_->mean_logprob_min) co_return Verdict::unsure;

  outer_.body_ = {};
  const std::string edited = hides_logprobs ? draft.without_logprobs() : std::string();
  const std::string_view answer = hides_logprobs ? edited : held.body();
  outer_.client_.begin_reply(200, "OK", held.fields() + announce(Verdict::confident),
                             events ? std::nullopt : std::optional<std::uint64_t>(answer.size()));
  std::ignore = co_await outer_.client_.write_last(answer);
  co_return Verdict::confident;
}

net::Task<> Cascade::ask_large_model(Verdict verdict) {
  if (outer_.cut_off_ || !is_served(settings_->large_model)) {
    outer_.logged_elsewhere_ = false;
    outer_.fail(outer_.cut_off_ ? shutting_down() : no_large_model(*settings_), telemetry::End::gateway);
    co_return;
  }
  ask_model(settings_->large_model, outer_.body_.bytes);
  LabelledReply labelled(outer_.client_, announce(verdict));
  co_await call(labelled, outer_.body_);
}

net::Task<> Cascade::call(net::Replier& replier, net::Body& body) {
  Exchange inner(outer_.worker_, replier);
  inner.snapshot_ = outer_.snapshot_;
  inner.request_id_ = outer_.request_id_;
  inner.body_ = std::move(body);
  inner.started_at_ = Clock::now();
  inner.tenant_ = outer_.tenant_;
  inner.make_call();
  outer_.logged_elsewhere_ = true;
  outer_.inner_ = &inner;
  inner.fingerprint();
  if (inner.admit()) co_await inner.forward();
  if (inner.repeat_) co_await inner.follow();
  co_await inner.finish();
  outer_.inner_ = nullptr;
}

std::string Cascade::announce(Verdict verdict) {
  const std::string_view name = verdict_names.at(static_cast<std::size_t>(verdict));
  outer_.worker_.runtime().count_cascade(settings_->name, name);
  std::string fields;
  if (!outer_.snapshot_->settings->reply_headers) return fields;
  net::append_field(fields, "x-warmroute-model",
                    verdict == Verdict::confident ? settings_->small_model : settings_->large_model);
  net::append_field(fields, "x-warmroute-cascade", name);
  if (mean_logprob_) net::append_field(fields, "x-warmroute-mean-logprob", fmt::format("{:.4f}", *mean_logprob_));
  return fields;
}

}  // namespace warmroute::proxy
