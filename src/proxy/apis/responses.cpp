// OpenAI's Responses API, whose responses and conversations are stored on the replica that made them.

#include <fmt/core.h>

#include <algorithm>

#include "base/percent.hpp"
#include "proxy/apis/apis.hpp"
#include "wire/json_text.hpp"

namespace warmroute::proxy {
namespace {

wire::Problem lost(unsigned status, std::string_view cause) {
  return {status, "stored_response_unavailable",
          fmt::format("The replica that holds this response or conversation {}, and no other has it. Send the whole "
                      "conversation as input.",
                      cause)};
}

class ResponsesCall : public Call {
 public:
  // `named` is the hash of an id in the path, or 0.
  ResponsesCall(const Context& context, Route route, Hash named) : Call(context, route), continues_(named) {}

  Fingerprint fingerprint(prompt::Reader& reader, std::string_view body) override {
    Fingerprint prompt = Call::fingerprint(reader, body);
    if (route().name == count_tokens_route.name) continues_ = reader.read(prompt::Api::responses, body).continues;
    if (prompt.continues != 0) continues_ = prompt.continues;
    return prompt;
  }

  std::optional<PoolChoice> pin(Fingerprint& prompt, Pools except) override {
    // An id that we do not know may be in a store that the replicas share. If not, the replica says so.
    holder_ = continues_ == 0 ? std::nullopt : context().runtime.owners().find(continues_);
    if (tenant() != 0 && continues_ != 0 && (!holder_ || holder_->tenant != tenant())) {
      holder_.reset();
      return wire::Problem{404, "stored_response_not_found",
                           "This gateway knows no response or conversation of this tenant by that id. Send the whole "
                           "conversation as input."};
    }
    if (!holder_) return std::nullopt;
    const auto& pools = context().snapshot.directory.pools();
    const auto pool =
        std::ranges::find(pools, holder_->pool, [](const auto& each) { return hash_bytes(each->name()); });
    if (pool == pools.end() || !except.empty() || !(*pool)->has_replica(holder_->replica))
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

  [[nodiscard]] bool reads_reply() const override { return true; }

  void replied(const net::Head& reply, const runtime::Lease& lease) override {
    maker_.reset();
    if (reply.status >= 300) return;
    maker_ = {.pool = hash_bytes(lease.pool().name()), .replica = lease.backend()->key(), .tenant = tenant()};
  }

  // The owner is noted before the client can learn the id.
  std::string_view pass(std::string_view piece, const wire::ReplyReader& seen) override {
    if (maker_ && seen.id() != 0) {
      note(seen.id());
      if (continues_ != 0) note(continues_);
      maker_.reset();
    }
    return piece;
  }

  [[nodiscard]] wire::Problem explain(wire::Problem problem) const override {
    return holder_ && problem.code == "no_replica" ? lost(503, "cannot be reached") : problem;
  }

  // The flat members are the API's; the SDKs raise only on the nested one.
  [[nodiscard]] std::string error_event(const wire::Problem& problem) const override {
    return fmt::format("event: error\ndata: {{\"type\":\"error\",\"code\":{},\"message\":{},\"param\":null,{}\n\n",
                       wire::json_string(problem.code), wire::json_string(problem.message),
                       wire::openai_error_body(problem).substr(1));
  }

 private:
  [[nodiscard]] bool holder_serves(const runtime::Pool& pool, std::string_view model) const {
    const runtime::Directory& directory = context().snapshot.directory;
    if (model.empty() || !directory.lists_any(pool)) return true;
    if (!directory.lists(pool, model)) return directory.can_only_mean(pool, model);
    return std::ranges::any_of(directory.replicas_of(pool), [&](const runtime::ListedReplica& replica) {
      return replica.key == holder_->replica && replica.lists(model);
    });
  }

  [[nodiscard]] Hash tenant() const { return context().tenant == nullptr ? 0 : context().tenant->id(); }

  void note(Hash id) {
    context().runtime.owners().note(id, *maker_, context().snapshot.settings->limits.stored_responses_max);
  }

  Hash continues_;
  std::optional<runtime::Owner> holder_;  // of what the request names
  std::optional<runtime::Owner> maker_;   // of the reply, until that is noted
};

}  // namespace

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

}  // namespace warmroute::proxy
