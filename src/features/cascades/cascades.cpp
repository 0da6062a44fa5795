#include "features/cascades/cascades.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "apis/problems.hpp"
#include "features/cascades/draft.hpp"
#include "features/cascades/repliers.hpp"
#include "wire/json_text.hpp"

namespace warmroute::features {
namespace {

enum class Verdict : std::uint8_t { confident, unsure, failed, no_logprobs, too_large };
constexpr auto verdict_names =
    std::to_array<std::string_view>({"confident", "unsure", "failed", "no-logprobs", "too-large"});

wire::Problem no_large_model(const config::Cascade& cascade) {
  return {503, "no_replica",
          fmt::format("The cascade \"{}\" needs its large_model, and no replica has listed that.", cascade.name)};
}

class Cascade {
 public:
  Cascade(Request& outer, ServeDerived serve) : outer_(outer), serve_(serve) {}

  [[nodiscard]] std::optional<wire::Problem> find_settings();
  // Nothing if the request has ended without one.
  Task<std::optional<Verdict>> ask_small_model();
  Task<> ask_large_model(Verdict verdict);

 private:
  [[nodiscard]] bool is_served(const std::string& model) const;
  Task<> call(net::Replier& replier, Body& body);
  // Counts the verdict, and returns the fields that tell it.
  std::string announce(Verdict verdict);

  Request& outer_;
  ServeDerived serve_;
  const config::Cascade* settings_ = nullptr;
  std::optional<double> mean_logprob_;
};

std::optional<wire::Problem> Cascade::find_settings() {
  const auto& cascades = outer_.settings().cascades;
  const auto name = std::string_view(outer_.prompt.model).substr(config::cascade_prefix.size());
  const auto found = std::ranges::find(cascades, name, &config::Cascade::name);
  if (found == cascades.end()) {
    return wire::Problem{404, "model_not_found",
                         fmt::format("The settings have no cascade named \"{}\".", name.substr(0, 200))};
  }
  settings_ = &*found;

  const apis::Call& call = *outer_.call;
  const auto api = call.route().api;
  if ((api != prompt::Api::chat && api != prompt::Api::completions) || call.dialect().wraps_errors ||
      call.dialect().reframes) {
    return wire::Problem{400, "cascade_unsupported",
                         "A cascade answers only /v1/chat/completions and /v1/completions. Name a model here."};
  }
  std::array<std::string_view, 2> members;
  if (!prompt::JsonTree().locate(outer_.body.bytes(), std::array<std::string_view, 2>{"model", "logprobs"}, members)) {
    return wire::Problem{400, "cascade_unsupported",
                         R"(A cascade needs a body that is one JSON object, with no second "model" or "logprobs".)"};
  }
  return std::nullopt;
}

// A name that nobody lists may be forwarded to the only model there is, and the reply would then name the wrong one.
bool Cascade::is_served(const std::string& model) const {
  const runtime::Directory& directory = outer_.snapshot->directory;
  const pool::Pool* pool = directory.pool_for(model);
  return pool != nullptr && directory.serves(*pool, model);
}

Task<std::optional<Verdict>> Cascade::ask_small_model() {
  if (!is_served(settings_->small_model)) co_return Verdict::failed;
  bool hides_logprobs = false;
  const auto ask = [&] {
    prompt::EditedBody edited = outer_.body.edited();
    edited.set_member("model", wire::json_string(settings_->small_model));
    hides_logprobs = ask_for_logprobs(outer_.call->route().api, edited);
    return std::move(edited).splices();
  };
  Body body = outer_.body.share();
  body.edits = co_await body.read(ask);

  HeldReply held(outer_.client, outer_.worker.server_limits().body.budget);
  co_await call(held, body);
  if (held.client_left()) co_return std::nullopt;
  if (held.too_large()) co_return Verdict::too_large;
  if (!held.succeeded()) co_return Verdict::failed;

  const bool events = held.carries_events();
  const Draft draft(held.body(), events);
  mean_logprob_ = draft.mean_logprob();
  if (!mean_logprob_) co_return draft.failed() ? Verdict::failed : Verdict::no_logprobs;
  if (*mean_logprob_ < settings_->mean_logprob_min) co_return Verdict::unsure;

  outer_.body = {};
  const std::string edited = hides_logprobs ? draft.without_logprobs() : std::string();
  const std::string_view answer = hides_logprobs ? edited : held.body();
  outer_.client.begin_reply(200, "OK", held.fields() + announce(Verdict::confident),
                            events ? std::nullopt : std::optional<std::uint64_t>(answer.size()));
  std::ignore = co_await outer_.client.write_last(answer);
  co_return Verdict::confident;
}

Task<> Cascade::ask_large_model(Verdict verdict) {
  if (outer_.waits.is_cut_off || !is_served(settings_->large_model)) {
    outer_.report.logged_elsewhere = false;
    outer_.fail(outer_.waits.is_cut_off ? apis::shutting_down() : no_large_model(*settings_));
    co_return;
  }
  const auto name_model = [this] {
    prompt::EditedBody edited = outer_.body.edited();
    edited.set_member("model", wire::json_string(settings_->large_model));
    return std::move(edited).splices();
  };
  outer_.body.edits = co_await outer_.body.read(name_model);
  LabelledReply labelled(outer_.client, announce(verdict));
  co_await call(labelled, outer_.body);
}

Task<> Cascade::call(net::Replier& replier, Body& body) {
  Request inner(outer_, replier, std::exchange(body, Body()));
  inner.report.id = outer_.report.id;
  inner.started_at = Clock::now();
  outer_.report.logged_elsewhere = true;
  outer_.waits.interrupt = [&inner] { inner.cut_off(); };  // the inner one watches the client itself
  if (outer_.waits.is_cut_off) inner.cut_off();
  co_await serve_(inner, nullptr);
  outer_.waits.interrupt = nullptr;
}

std::string Cascade::announce(Verdict verdict) {
  const std::string_view name = verdict_names.at(static_cast<std::size_t>(verdict));
  outer_.worker.runtime().count_cascade(settings_->name, name);
  std::string fields;
  if (!outer_.settings().reply_headers) return fields;
  net::append_field(fields, "x-warmroute-model",
                    verdict == Verdict::confident ? settings_->small_model : settings_->large_model);
  net::append_field(fields, "x-warmroute-cascade", name);
  if (mean_logprob_) net::append_field(fields, "x-warmroute-mean-logprob", fmt::format("{:.4f}", *mean_logprob_));
  return fields;
}

}  // namespace

Task<> ask_cascade(Request& request, ServeDerived serve) {
  Cascade cascade(request, serve);
  request.prompt.blocks = std::vector<Block>();  // a recording is of what the engines get
  const auto check = [&cascade] { return cascade.find_settings(); };
  auto problem = co_await request.body.read(check);
  if (problem) {
    request.fail(std::move(*problem));
    co_return;
  }
  request.identify();
  const auto verdict = co_await cascade.ask_small_model();
  if (verdict && *verdict != Verdict::confident) co_await cascade.ask_large_model(*verdict);
}

}  // namespace warmroute::features
