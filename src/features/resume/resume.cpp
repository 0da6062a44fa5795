#include "features/resume/resume.hpp"

#include <fmt/format.h>

#include "apis/problems.hpp"
#include "prompt/escapes.hpp"
#include "wire/json_text.hpp"
#include "wire/json_view.hpp"

namespace warmroute::features {
namespace {

constexpr Duration detokenize_patience = 5s;

bool resumes_by_ids(const pool::Backend& backend) {
  const engines::Build build = backend.build();
  return build.kind->resumes_since && build.release >= *build.kind->resumes_since && !backend.is_container;
}

}  // namespace

Task<bool> Resumption::prepare() {
  has_left_ = false;
  const prompt::Api api = request_.call->route().api;
  const bool is_known = api == prompt::Api::chat || api == prompt::Api::completions || api == prompt::Api::messages;
  if (!is_known || request_.prompt.choices != 1) co_return true;
  if (!terms_) {
    const auto read = [&] { return resume_terms(api, request_.body.bytes()); };
    terms_ = co_await request_.body.read(read);
  }
  const bool goes_on = has_begun();
  if (goes_on) {
    transcript_->begin_next();
  } else {
    begin();
  }
  if (!transcript_) co_return true;
  bool is_ready = true;
  if (transcript_->method() == ResumeMethod::ids) is_ready = co_await give_ids();
  if (!is_ready) {
    transcript_->give_up();
    if (!goes_on) transcript_.reset();
    co_return !goes_on;
  }
  if (goes_on) request_.worker.runtime().count_resumed();
  request_.attempt.rewriters.push_back(this);
  request_.attempt.keeps_body = true;
  co_return true;
}

void Resumption::begin() {
  transcript_.reset();
  const bool by_ids = terms_->by_ids && request_.prompt.is_plain_text && resumes_by_ids(*request_.attempt.backend());
  if (!by_ids && !terms_->by_replay) return;
  claim_ = net::ByteBudget::Claim(&request_.worker.runtime().resume_budget(), request_.prompt.tenant);
  if (claim_.grow_to(request_.body.bytes().size())) {
    transcript_.emplace(request_.call->route().api, by_ids ? ResumeMethod::ids : ResumeMethod::replay);
  } else {
    claim_ = {};
  }
}

Task<bool> Resumption::give_ids() {
  std::vector<prompt::Member> members{{"return_token_ids", "true"}};
  if (!transcript_->is_empty()) {
    const std::uint32_t written = transcript_->output_tokens();
    const bool is_whole = co_await has_held_nothing_back();
    if (!is_whole || written >= terms_->output_tokens_max.value_or(UINT32_MAX)) co_return false;
    if (request_.call->route().api == prompt::Api::completions) {
      members.push_back({"prompt", transcript_->ids_json()});
    } else {
      members.push_back({"kv_transfer_params", R"({"prompt_token_ids":)" + transcript_->ids_json() + "}"});
    }
    if (terms_->output_tokens_max) {
      const std::string left = std::to_string(*terms_->output_tokens_max - written);
      members.push_back({"max_tokens", left});
      members.push_back({"max_completion_tokens", left, true});
    }
    members.push_back(
        {"min_tokens", std::to_string(terms_->output_tokens_min - std::min(terms_->output_tokens_min, written)), true});
  }
  co_return co_await request_.set_members(std::move(members));
}

// An engine gives a token's id at once, but keeps back its text if that is half a character, or may begin a call.
Task<bool> Resumption::has_held_nothing_back() {
  if (transcript_->output_tokens() == 0 || (transcript_->ends_plainly() && !terms_->has_tools)) co_return true;
  const auto backend = request_.lease().backend();
  std::string fields;
  net::append_field(fields, "Content-Type", "application/json");
  if (!backend->api_key.empty()) net::append_field(fields, "Authorization", "Bearer " + backend->api_key);
  const std::string body = R"({"tokens":)" + transcript_->last_ids_json() + "}";
  const net::Origin::Fetch call{.method = "POST",
                                .target = "/detokenize",
                                .fields = fields,
                                .body = body,
                                .deadline = Clock::now() + detokenize_patience};
  const auto answer = co_await request_.worker.origin(backend).fetch(call);
  if (!answer || answer->status != 200) co_return false;
  const wire::JsonObject object(answer->body);
  co_return object["prompt"].text().value_or("").ends_with(prompt::unescaped(transcript_->last_text()));
}

bool Resumption::leave_if_drained() {
  if (!request_.attempt.backend()->is_leaving || !can_resume() || !has_begun() || has_stopped()) return false;
  // Left alone the stream would end well, so it moves only where nothing is in doubt.
  if (transcript_->method() != ResumeMethod::ids || !transcript_->ends_plainly() || terms_->has_tools) return false;
  const auto backends = request_.lease().pool().members.backends();
  const auto can_take_it = [](const auto& each) { return resumes_by_ids(*each); };
  if (!std::ranges::all_of(backends, can_take_it) || !request_.lease().could_move()) return false;
  transcript_->stop();
  return has_left_ = true;
}

wire::Problem Resumption::explain(wire::Problem problem) const {
  if (transcript_ && !transcript_->error().empty())
    problem.message.append(apis::engine_quote_start).append(transcript_->error());
  return problem;
}

std::string_view Resumption::pass_events(std::string_view events, bool last) {
  const std::string_view passed = transcript_->pass(events, last);
  if (transcript_->can_resume() && !claim_.grow_to(request_.body.bytes().size() + transcript_->size_bytes()))
    transcript_->give_up();
  if (!transcript_->can_resume() && std::exchange(request_.attempt.keeps_body, false)) claim_ = {};
  return passed;
}

}  // namespace warmroute::features
