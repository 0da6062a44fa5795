#include "lab/emulator/reply.hpp"

#include <fmt/format.h>

#include <iterator>
#include <span>

#include "wire/json_text.hpp"

namespace warmroute::emulator {
namespace {

constexpr std::string_view system_fingerprint = R"("system_fingerprint":"vllm-0.32.0-emulated")";

std::string_view object_name(const Completion& completion) {
  if (completion.api == Api::text) return "text_completion";
  return completion.stream ? "chat.completion.chunk" : "chat.completion";
}

}  // namespace

Reply::Reply(const Completion& completion, std::uint64_t serial, std::int64_t unix_seconds)
    : completion_(&completion),
      opening_(fmt::format(R"({{"id":"{}-emulated-{:016x}","object":"{}","created":{},"model":)",
                           completion.api == Api::chat ? "chatcmpl" : "cmpl", serial, object_name(completion),
                           unix_seconds)),
      unsent_(completion.output) {
  wire::append_json_string(opening_, completion.model);
  opening_ += R"(,"choices":[)";
}

// The output holds only letters and spaces, so it needs no escaping.
std::string Reply::whole(std::uint32_t cached_tokens) const {
  const std::string answer =
      is_chat() ? fmt::format(R"("message":{{"role":"assistant","content":"{}","refusal":null,"annotations":null,)"
                              R"("audio":null,"function_call":null,"reasoning":null}})",
                              unsent_)
                : fmt::format(R"("text":"{}")", unsent_);
  constexpr std::string_view echo = R"("prompt_logprobs":null,"prompt_token_ids":null,)";
  return fmt::format(R"({}{{"index":0,{},"logprobs":null,"finish_reason":"length","stop_reason":null,)"
                     R"("token_ids":null,{}"routed_experts":null}}],"service_tier":null,{},"usage":{},{}{})"
                     R"("kv_transfer_params":{},"ec_transfer_params":null,"metrics":null}})",
                     opening_, answer, is_chat() ? "" : echo, system_fingerprint, usage(cached_tokens),
                     is_chat() ? echo : "", is_chat() ? R"("prompt_text":null,)" : "", transfer_params(cached_tokens));
}

std::string Reply::transfer_params(std::uint32_t cached_tokens) const {
  if (!completion_->hands_over) return "null";
  return fmt::format(
      R"({{"do_remote_prefill":true,"do_remote_decode":false,"remote_engine_id":"emulated","remote_num_tokens":{},"transfer_mode":"pull","remote_prefill_cached_tokens":{}}})",
      completion_->job.prompt_tokens, cached_tokens);
}

// Null unless they were asked for.
std::string Reply::ids(std::size_t first, std::size_t count) const {
  if (!completion_->returns_ids || count == 0) return "null";
  return fmt::format("[{}]", fmt::join(std::span(completion_->sequence.ids).subspan(first, count), ","));
}

void Reply::append_events(std::string& out, std::uint32_t tokens, std::uint32_t cached_tokens) {
  while (tokens_sent_ < tokens) {
    if (is_chat() && tokens_sent_ == 0) {
      out.append("data: ").append(opening_);
      out += R"({"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}],)"
             R"("prompt_token_ids":)";
      out.append(ids(0, completion_->job.prompt_tokens)).append(",\"prompt_text\":null}\n\n");
    }
    const std::string_view word = unsent_.substr(0, unsent_.find(' ', 1));
    unsent_.remove_prefix(word.size());
    ++tokens_sent_;
    append_word(out, word, unsent_.empty());
    if (!unsent_.empty()) continue;
    if (completion_->stream_usage) {
      out += fmt::format("data: {}],\"usage\":{},{}}}\n\n", opening_, usage(cached_tokens), system_fingerprint);
    }
    out += "data: [DONE]\n\n";
  }
}

// Only a stream's last event has the fingerprint.
void Reply::append_word(std::string& out, std::string_view word, bool last) const {
  out.append("data: ").append(opening_).append(R"({"index":0,)");
  out.append(is_chat() ? R"("delta":{"content":")" : R"("text":")").append(word).append(is_chat() ? "\"}" : "\"");
  out.append(R"(,"logprobs":null,"finish_reason":)").append(last ? R"("length")" : "null");
  if (last || !is_chat()) out += R"(,"stop_reason":null)";
  const std::uint32_t prompt_tokens = completion_->job.prompt_tokens;
  if (!is_chat()) out.append(R"(,"prompt_token_ids":)").append(ids(0, tokens_sent_ == 1 ? prompt_tokens : 0));
  out.append(R"(,"token_ids":)").append(ids(prompt_tokens + tokens_sent_ - 1, 1)).append("}]");
  if (last && !completion_->stream_usage) out.append(",").append(system_fingerprint);
  out += "}\n\n";
}

std::string Reply::usage(std::uint32_t cached_tokens) const {
  const sim::Job& job = completion_->job;
  const bool whole = !completion_->stream;
  std::string out = fmt::format(R"({{"prompt_tokens":{},"total_tokens":{},"completion_tokens":{})", job.prompt_tokens,
                                job.prompt_tokens + job.output_tokens, job.output_tokens);
  if (completion_->reports_cached_tokens || whole) {
    out += R"(,"prompt_tokens_details":)";
    out += completion_->reports_cached_tokens ? prompt_details(cached_tokens) : "null";
  }
  return out + (whole ? R"(,"completion_tokens_details":null})" : "}");
}

std::string Reply::prompt_details(std::uint32_t cached_tokens) const {
  const bool whole = !completion_->stream;
  std::string out = fmt::format(R"({{"cached_tokens":{})", completion_->prefill_cached_tokens.value_or(cached_tokens));
  if (is_chat()) {
    const std::uint32_t paged_tokens =
        completion_->job.prompt_tokens / completion_->page_tokens * completion_->page_tokens;
    out += fmt::format(R"(,"created_cache_tokens":{})", paged_tokens - std::min(paged_tokens, cached_tokens));
  } else if (whole) {
    out += R"(,"created_cache_tokens":null)";
  }
  return out + (whole ? R"(,"multimodal_tokens":null})" : "}");
}

// Some routers serve only engines that they know by their owner.
std::string model_list(const Settings& settings, std::int64_t unix_seconds) {
  std::string out = R"({"object":"list","data":[)";
  for (const std::string& model : settings.models) {
    const bool is_base = &model == settings.models.data();
    fmt::format_to(std::back_inserter(out),
                   R"({0}{{"id":{1},"object":"model","created":{2},"owned_by":"vllm","root":{1},"parent":{3},)"
                   R"("max_model_len":{4},"permission":[{{"id":"modelperm-emulated","object":"model_permission",)"
                   R"("created":{2},"allow_create_engine":false,"allow_sampling":true,"allow_logprobs":true,)"
                   R"("allow_search_indices":false,"allow_view":true,"allow_fine_tuning":false,"organization":"*",)"
                   R"("group":null,"is_blocking":false}}],"emulated":true}})",
                   is_base ? "" : ",", wire::json_string(model), unix_seconds,
                   is_base ? "null" : wire::json_string(settings.models.front()), settings.engine.cache_tokens);
  }
  return out + "]}";
}

}  // namespace warmroute::emulator
