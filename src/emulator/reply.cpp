#include "emulator/reply.hpp"

#include <fmt/format.h>

#include <iterator>

#include "wire/json_text.hpp"

namespace warmroute::emulator {
namespace {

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
  const std::string choice = completion_->api == Api::chat
                                 ? fmt::format(R"("message":{{"role":"assistant","content":"{}"}})", unsent_)
                                 : fmt::format(R"("text":"{}")", unsent_);
  return fmt::format(R"({}{{"index":0,{},"logprobs":null,"finish_reason":"length"}}],"usage":{}}})", opening_, choice,
                     usage(cached_tokens));
}

void Reply::append_events(std::string& out, std::uint32_t tokens, std::uint32_t cached_tokens) {
  const bool chat = completion_->api == Api::chat;
  std::string choice;
  while (tokens_sent_ < tokens) {
    if (chat && tokens_sent_ == 0) append_event(out, R"("delta":{"role":"assistant","content":""})", false);
    const std::string_view word = unsent_.substr(0, unsent_.find(' ', 1));
    unsent_.remove_prefix(word.size());
    ++tokens_sent_;
    choice.assign(chat ? R"("delta":{"content":")" : R"("text":")").append(word).append(chat ? "\"}" : "\"");
    append_event(out, choice, unsent_.empty());
    if (!unsent_.empty()) continue;
    if (completion_->stream_usage) out += fmt::format("data: {}],\"usage\":{}}}\n\n", opening_, usage(cached_tokens));
    out += "data: [DONE]\n\n";
  }
}

void Reply::append_event(std::string& out, std::string_view choice, bool last) const {
  out.append("data: ").append(opening_).append(R"({"index":0,)").append(choice);
  out.append(R"(,"logprobs":null,"finish_reason":)").append(last ? R"("length")" : "null").append("}]}\n\n");
}

std::string Reply::usage(std::uint32_t cached_tokens) const {
  const sim::Job& job = completion_->job;
  std::string out = fmt::format(R"({{"prompt_tokens":{},"total_tokens":{},"completion_tokens":{})", job.prompt_tokens,
                                job.prompt_tokens + job.output_tokens, job.output_tokens);
  if (completion_->reports_cached_tokens) {
    out += fmt::format(R"(,"prompt_tokens_details":{{"cached_tokens":{}}})", cached_tokens);
  } else if (!completion_->stream) {
    out += R"(,"prompt_tokens_details":null)";
  }
  return out + "}";
}

std::string model_list(const Settings& settings, std::int64_t unix_seconds) {
  std::string out = R"({"object":"list","data":[)";
  for (const std::string& model : settings.models) {
    out += &model == settings.models.data() ? R"({"id":)" : R"(,{"id":)";
    wire::append_json_string(out, model);
    // Some routers serve only engines that they know by this owner.
    fmt::format_to(std::back_inserter(out),
                   R"(,"object":"model","created":{},"owned_by":"vllm","max_model_len":{},"emulated":true}})",
                   unix_seconds, settings.engine.cache_tokens);
  }
  return out + "]}";
}

}  // namespace warmroute::emulator
