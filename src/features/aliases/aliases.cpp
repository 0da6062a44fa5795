#include "features/aliases/aliases.hpp"

#include "apis/problems.hpp"
#include "base/plausible_usage.hpp"
#include "features/aliases/conversations.hpp"
#include "features/tenants/tenants.hpp"
#include "prompt/form.hpp"
#include "wire/json_text.hpp"

namespace warmroute::features {

// A SageMaker endpoint weighs its own variants.
bool names_known_alias(const Request& request) {
  const auto found = request.snapshot->aliases.find(request.prompt.model);
  return found != request.snapshot->aliases.end() &&
         (found->second.is_declared || !request.client.request().path().starts_with("/endpoints/"));
}

VersionChoice::VersionChoice(Request& request, Placer& placer)
    : request_(request),
      placer_(placer),
      given_edits_(request.body.edits),
      name_(request.prompt.model),
      snapshot_(request.snapshot),
      alias_(snapshot_->aliases.at(name_)) {}

Task<pool::Pool*> VersionChoice::choose() {
  request_.report.record.phase = telemetry::Phase::admit;
  if (!config::may_use(request_.caller.tenant, name_)) {
    request_.fail(apis::model_out_of_reach(name_, *request_.caller.tenant));
    co_return nullptr;
  }
  request_.caller.has_model_by_alias = true;
  co_await order_versions();
  const auto pool = co_await take_next();
  if (!pool) {
    request_.fail(pool.error());
    co_return nullptr;
  }
  taken_ = versions_[tried_ - 1];
  label_reply();
  co_return *pool;
}

Task<> VersionChoice::order_versions() {
  const Hash scope = chain(hash_bytes(name_), request_.prompt.tenant);
  const Hash session = request_.prompt.hint;
  std::vector<TurnMark> marks{{.with_system = chain(scope, session), .without_system = chain(scope, session)}};
  const auto read = [&] { return turn_marks(request_.body.bytes(), scope); };
  if (session == 0) marks = co_await request_.body.read(read);

  Fingerprint unread{.tenant = request_.prompt.tenant};
  const bool is_stored = request_.call->pin(unread, {}).has_value();
  runtime::Owners& known = request_.worker.runtime().alias_history().conversations();
  Preference preference = marks.empty() || is_stored ? prefer_by(request_.worker.random(), alias_)
                                                     : prefer_for(marks, session != 0, alias_, known);
  versions_ = std::move(preference.versions);
  is_new_ = preference.is_new && !is_stored;
  // Only the replica that holds a stored response can go on with it, whatever the weights have become.
  for (const runtime::Version& version : alias_.versions) {
    if (is_stored && version.weight <= 0) versions_.push_back(&version);
  }
  const Hash had = is_stored ? version_noted(chain(hash_bytes(name_), request_.prompt.continues), known) : 0;
  const auto kept = std::ranges::find(versions_, had, [](const auto* version) { return hash_bytes(version->label); });
  if (kept != versions_.end()) std::rotate(versions_.begin(), kept, kept + 1);
}

Task<bool> VersionChoice::set_model(std::string_view model) {
  const auto name_model = [&] {
    const std::string_view bytes = request_.body.bytes();
    prompt::EditedBody body(bytes, given_edits_);
    if (const std::string_view in_form = prompt::model_in_form(bytes); !in_form.empty()) {
      body.edit(prompt::replacing(in_form, bytes, std::string(model)));
    } else {
      body.set_member("model", wire::json_string(model));
    }
    return std::move(body).splices();
  };
  request_.body.edits = co_await request_.body.read(name_model);
  co_await placer_.read_prompt();
  co_return request_.prompt.model == model;
}

apis::PoolChoice VersionChoice::pool_of(const runtime::Version& version) const {
  auto pool = choose_pool(request_, request_.prompt);
  if (pool && version.pool != nullptr && *pool != version.pool && request_.prompt.pinned_to == 0) {
    std::vector<const pool::Pool*> others;
    for (const auto& each : snapshot_->directory.pools()) {
      if (each.get() != version.pool) others.push_back(each.get());
    }
    pool = choose_pool(request_, request_.prompt, others);
  }
  if (!pool && pool.error().code != "model_not_found") return pool;
  // A name that nobody lists would be answered by the only model there is.
  const bool is_served =
      pool && (version.pool == nullptr || *pool == version.pool) && snapshot_->directory.serves(**pool, version.model);
  if (is_served && (request_.prompt.pinned_to != 0 || !has_next() || (*pool)->health.any_usable(version.model)))
    return pool;
  return wire::Problem{503, "no_replica", "No replica serves a version of \"" + name_ + "\" now. Try again shortly."};
}

Task<apis::PoolChoice> VersionChoice::take_next() {
  for (;;) {
    const runtime::Version& version = *versions_[tried_++];
    const bool is_set = co_await set_model(version.model);
    if (!is_set) co_return apis::unreadable_model();
    auto pool = pool_of(version);
    if (pool) co_return pool;
    if (pool.error().code == "no_replica" && request_.prompt.pinned_to == 0) count_failure(version);
    if (!has_next()) co_return pool;
  }
}

Task<bool> VersionChoice::place_next() {
  if (request_.prompt.pinned_to != 0) co_return false;
  const auto pool = co_await take_next();
  if (!pool) co_return false;
  const auto refusal = co_await placer_.try_pool(**pool);
  if (refusal) co_return false;
  count_failure(*std::exchange(taken_, versions_[tried_ - 1]));
  label_reply();
  co_return true;
}

void VersionChoice::label_reply() {
  request_.call->on_stored = [&known = request_.worker.runtime().alias_history().conversations(),
                              alias = hash_bytes(name_), version = hash_bytes(taken_->label)](Hash id) {
    note_version(chain(alias, id), version, known);
  };
  request_.report.labels.clear();
  net::append_field(request_.report.labels, "x-warmroute-version", taken_->label);
}

void VersionChoice::count_failure(const runtime::Version& version) const {
  request_.worker.runtime().alias_history().change(name_, version, [&](runtime::VersionTally& tally) {
    ++tally.requests;
    ++tally.errors;
    if (is_new_ && &version == versions_.front()) ++tally.conversations;
  });
}

void VersionChoice::count() const {
  if (taken_ == nullptr) return;
  const telemetry::RequestRecord& record = request_.report.record;
  const unsigned status = request_.report.problem ? request_.report.problem->status : record.status;
  const bool has_left_pool =
      taken_->pool != nullptr && request_.attempt.lease && &request_.lease().pool() != taken_->pool;
  if (status >= 500 || status == 429 || record.end == telemetry::End::replica || has_left_pool)
    return count_failure(*taken_);

  const Duration duration = Clock::now() - request_.started_at;
  const Usage usage = plausible(record.usage, usage_bounds(request_.prompt), duration);
  request_.worker.runtime().alias_history().change(name_, *taken_, [&](runtime::VersionTally& tally) {
    ++tally.requests;
    if (is_new_ && taken_ == versions_.front()) ++tally.conversations;
    if (status != 200 || record.end != telemetry::End::complete || request_.attempt.backend() == nullptr) return;
    tally.duration.add(duration);
    if (record.time_to_first_token) tally.first_token.add(*record.time_to_first_token);
    if (usage.prompt_tokens && usage.cached_tokens) {
      tally.checked_tokens += *usage.prompt_tokens;
      tally.cached_tokens += *usage.cached_tokens;
    } else {
      const std::uint32_t tokens = usage.prompt_tokens.value_or(request_.prompt.size_bytes / nominal_bytes_per_token);
      tally.estimated_tokens += tokens;
      tally.estimated_cached_tokens += std::min(tokens, request_.lease().grant().expected_cached_tokens);
    }
  });
}

}  // namespace warmroute::features
