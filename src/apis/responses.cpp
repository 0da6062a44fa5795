// OpenAI's Responses API, whose responses and conversations are stored on the replica that made them.

#include <fmt/core.h>

#include <algorithm>

#include "apis/apis.hpp"
#include "base/percent.hpp"
#include "wire/json_text.hpp"

namespace warmroute::apis {
namespace {

wire::Problem lost(unsigned status, std::string_view cause) {
  return {status, "stored_response_unavailable",
          fmt::format("The replica that holds this response or conversation {}, and no other has it. Send the whole "
                      "conversation as input.",
                      cause)};
}

// The flat members are the API's; the SDKs raise only on the nested one.
std::string responses_error_event(const wire::Problem& problem) {
  return fmt::format("event: error\ndata: {{\"type\":\"error\",\"code\":{},\"message\":{},\"param\":null,{}\n\n",
                     wire::json_string(problem.code), wire::json_string(problem.message),
                     wire::openai_error_body(problem).substr(1));
}

// Notes who has made a response, before the client can learn its id.
class OwnerNoter final : public ReplyEditor {
 public:
  OwnerNoter(const Call::Context& context, runtime::Owner maker, Hash continues)
      : context_(context), maker_(maker), continues_(continues) {}

  std::string_view pass(std::string_view piece, const wire::ReplyReader& seen) override {
    if (seen.id() == 0 || std::exchange(is_noted_, true)) return piece;
    for (const Hash id : {seen.id(), continues_}) {
      if (id != 0) context_.runtime.owners().note(id, maker_, context_.snapshot.settings->limits.stored_responses_max);
    }
    return piece;
  }

 private:
  const Call::Context& context_;
  runtime::Owner maker_;
  Hash continues_;
  bool is_noted_ = false;
};

class ResponsesCall final : public Call {
 public:
  // `named` is the hash of an id in the path, or 0.
  ResponsesCall(const Context& context, Route route, Hash named)
      : Call(context, route, {.error_event = responses_error_event, .reads_reply = true}), continues_(named) {}

  Fingerprint fingerprint(prompt::Reader& reader, std::string_view body) override {
    Fingerprint prompt = Call::fingerprint(reader, body);
    if (route().name == count_tokens_route.name) continues_ = reader.read(prompt::Api::responses, body).continues;
    if (prompt.continues != 0) continues_ = prompt.continues;
    return prompt;
  }

  std::optional<PoolChoice> pin(Fingerprint& prompt, Pools except) override {
    // An id that we do not know may be in a store that the replicas share. If not, the replica says so.
    holder_ = continues_ == 0 ? std::nullopt : context_.runtime.owners().find(continues_);
    if (tenant() != 0 && continues_ != 0 && (!holder_ || holder_->tenant != tenant())) {
      holder_.reset();
      return wire::Problem{404, "stored_response_not_found",
                           "This gateway knows no response or conversation of this tenant by that id. Send the whole "
                           "conversation as input."};
    }
    if (!holder_) return std::nullopt;
    const auto& pools = context_.snapshot.directory.pools();
    const auto pool = std::ranges::find(pools, holder_->pool, [](const auto& each) { return hash_bytes(each->name); });
    if (pool == pools.end() || !except.empty() || !(*pool)->members.has_key(holder_->replica))
      return lost(410, "has been removed");
    if (!holder_serves(**pool, prompt.model)) {
      return wire::Problem{400, "stored_response_of_other_model",
                           "The replica that holds this response or conversation does not serve that model, and no "
                           "other has it. Name its own model, or send the whole conversation as input."};
    }
    prompt.pinned_to = holder_->replica;
    prompt.blocks.clear();  // the engine puts the stored turns before the input
    return pool->get();
  }

  std::unique_ptr<ReplyEditor> edit_reply(const net::Head& reply, const pool::Lease* lease) override {
    if (reply.status >= 300 || lease == nullptr) return nullptr;
    const runtime::Owner maker{
        .pool = hash_bytes(lease->pool().name), .replica = lease->backend()->key(), .tenant = tenant()};
    return std::make_unique<OwnerNoter>(context_, maker, continues_);
  }

  [[nodiscard]] wire::Problem explain(wire::Problem problem) const override {
    return holder_ && problem.code == "no_replica" ? lost(503, "cannot be reached") : problem;
  }

 private:
  [[nodiscard]] bool holder_serves(const pool::Pool& pool, std::string_view model) const {
    const runtime::Directory& directory = context_.snapshot.directory;
    if (model.empty() || !directory.lists_any(pool)) return true;
    if (!directory.lists(pool, model)) return directory.can_only_mean(pool, model);
    return std::ranges::any_of(directory.replicas_of(pool), [&](const runtime::ListedReplica& replica) {
      return replica.key == holder_->replica && replica.lists(model);
    });
  }

  [[nodiscard]] Hash tenant() const { return context_.caller.tenant == nullptr ? 0 : context_.caller.tenant->id(); }

  Hash continues_;
  std::optional<runtime::Owner> holder_;  // of what the request names
};

constexpr auto response_end_types =
    std::to_array<std::string_view>({"response.completed", "response.incomplete", "response.failed"});
constexpr wire::StreamEnd response_end{R"("response":)", response_end_types};

}  // namespace

constinit const Route responses_route{"responses", prompt::Api::responses, &response_end};

std::unique_ptr<Call> responses_call(const Call::Context& context) {
  std::string_view rest = bare_path(context.request);
  const std::string_view kind = take_segment(rest);
  if (kind != "responses" && kind != "conversations") return nullptr;
  const std::string_view id = take_segment(rest);
  const bool posts = context.request.method == "POST";
  if (posts && id == "input_tokens") return std::make_unique<ResponsesCall>(context, count_tokens_route, 0);
  if (posts && kind == "responses" && (id.empty() || id == "compact"))
    return std::make_unique<ResponsesCall>(context, responses_route, 0);
  return std::make_unique<ResponsesCall>(context, stored_route, id.empty() ? 0 : hash_bytes(percent_decoded(id)));
}

}  // namespace warmroute::apis
