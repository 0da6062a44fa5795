#include "lab/emulator/completion.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/json.hpp"
#include "lab/emulator/tokenizer.hpp"
#include "lab/sim/workload.hpp"

namespace warmroute::emulator {
namespace {

using Checked = Result<std::monostate, Refusal>;

constexpr std::uint64_t default_output_tokens = 16;
constexpr std::uint32_t media_tokens = 256;
constexpr std::string_view first_word = "emulated";

Refusal invalid(std::string_view member, std::string message) {
  return {.member = member, .message = std::move(message)};
}

// Leaves `value` alone if the field is absent or null; false if it has another type.
template <class T>
bool read_optional(const Json& object, std::string_view key, T& value) {
  const Json& field = json_at(object, key);
  const auto given = json_as<T>(field);
  if (given) value = *given;
  return given || field.is_null();
}

struct Options {
  std::string_view model;
  std::string_view salt;
  std::uint64_t output_tokens = default_output_tokens;
  bool stream = false;
  bool stream_usage = false;
};

Result<std::string_view, Refusal> read_model(const Json& request, const Settings& settings) {
  std::string_view model = settings.models.front();
  if (!read_optional(request, "model", model)) return invalid("model", "`model` must be a string.");
  if (std::ranges::find(settings.models, model) != settings.models.end()) return model;
  return Refusal{.status = 404,
                 .member = "model",
                 .message = fmt::format("The model `{}` does not exist. This emulated replica serves: {}.", model,
                                        fmt::join(settings.models, ", "))};
}

bool is_valid_salt(std::string_view salt) {
  constexpr std::size_t salt_bytes_max = 128;
  constexpr std::string_view forbidden("@/\\\0", 4);
  return !salt.empty() && salt.size() <= salt_bytes_max && salt.find_first_of(forbidden) == std::string_view::npos;
}

Result<Options, Refusal> read_options(const Json& request, const Settings& settings) {
  const auto model = read_model(request, settings);
  if (!model) return model.error();
  Options options{.model = *model};
  if (!json_at(request, "cache_salt").is_null() &&
      !(read_optional(request, "cache_salt", options.salt) && is_valid_salt(options.salt))) {
    return invalid("cache_salt", "`cache_salt` must be a string of 1 to 128 bytes, without @, /, \\ or NUL.");
  }
  for (const char* key : {"max_tokens", "max_completion_tokens"}) {
    if (!read_optional(request, key, options.output_tokens) || options.output_tokens == 0) {
      return invalid(key, fmt::format("`{}` must be a whole number, at least 1.", key));
    }
  }
  if (std::uint64_t choices = 1; !read_optional(request, "n", choices) || choices != 1) {
    return invalid("n", "The emulator writes one choice: `n` must be 1.");
  }
  if (!read_optional(request, "stream", options.stream)) return invalid("stream", "`stream` must be true or false.");
  if (const Json& field = json_at(request, "stream_options"); !field.is_null()) {
    if (!options.stream) return invalid("stream_options", "`stream_options` needs `stream` to be true.");
    if (!field.is_object() || !read_optional(field, "include_usage", options.stream_usage)) {
      return invalid("stream_options", "`stream_options` must look like {\"include_usage\": true}.");
    }
  }
  return options;
}

void add_json(const Json& field, Tokenizer& tokenizer) {
  if (!field.is_null() && !(field.is_array() && field.empty())) tokenizer.add_text(field.dump());
}

bool add_text(const Json& value, Tokenizer& tokenizer) {
  const auto text = json_as<std::string_view>(value);
  if (text) tokenizer.add_text(*text);
  return text.has_value();
}

bool add_part(const Json& part, Tokenizer& tokenizer) {
  if (const Json& text = json_at(part, "text"); !text.is_null()) return add_text(text, tokenizer);
  tokenizer.add_copies(hash_bytes(part.dump()), media_tokens);
  return part.is_object();
}

bool add_content(const Json& content, Tokenizer& tokenizer) {
  if (!content.is_array()) return content.is_null() || add_text(content, tokenizer);
  return std::ranges::all_of(json_items(content), [&tokenizer](const Json& part) { return add_part(part, tokenizer); });
}

// The template: tools, then each message as a token for its role and its content, then the assistant's role. It only
// ever appends, so a reply that comes back in the next turn is found in the cache.
Checked add_chat(const Json& request, Tokenizer& tokenizer) {
  const auto messages = json_items(json_at(request, "messages"));
  if (messages.empty()) return invalid("messages", "`messages` must be a list of at least one message.");
  add_json(json_at(request, "tools"), tokenizer);
  for (const Json& message : messages) {
    const auto role = json_as<std::string_view>(json_at(message, "role"));
    if (!role) return invalid("messages", "Each of `messages` must be an object with a `role`.");
    tokenizer.add_token(hash_bytes(*role));
    if (!add_content(json_at(message, "content"), tokenizer)) {
      return invalid("messages", "A message's `content` must be a string or a list of parts.");
    }
    for (const char* key : {"name", "tool_calls", "tool_call_id"}) add_json(json_at(message, key), tokenizer);
  }
  bool opens_reply = true;
  if (!read_optional(request, "add_generation_prompt", opens_reply)) {
    return invalid("add_generation_prompt", "`add_generation_prompt` must be true or false.");
  }
  if (opens_reply) tokenizer.add_token(hash_bytes("assistant"));
  return {};
}

bool add_text_or_ids(const Json& prompt, Tokenizer& tokenizer) {
  for (const Json& item : json_items(prompt)) {
    const auto id = json_as<std::uint64_t>(item);
    if (!id) return false;
    tokenizer.add_id(*id);
  }
  return prompt.is_array() || add_text(prompt, tokenizer);
}

Checked add_prompt(const Json& request, Tokenizer& tokenizer) {
  const Json& prompt = json_at(request, "prompt");
  const auto batch = json_items(prompt);
  if (!add_text_or_ids(batch.size() == 1 && !batch.front().is_number() ? batch.front() : prompt, tokenizer)) {
    return invalid("prompt", "`prompt` must be one string or one list of token ids; the emulator takes no batches.");
  }
  if (tokenizer.tokens() == 0) return invalid("prompt", "`prompt` must not be empty.");
  return {};
}

// The first word tells whoever reads a reply that no model wrote it. Each later one follows from all tokens before it,
// so another replica can go on with the reply.
std::string invent_output(Api api, bool has_begun, std::uint32_t tokens, Tokenizer& tokenizer) {
  std::string output = api == Api::chat && !has_begun ? "" : " ";
  for (std::uint32_t index = 0; index < tokens; ++index) {
    const std::string word =
        index == 0 && !has_begun ? std::string(first_word) : sim::text_of({.id = tokenizer.hash(), .tokens = 1});
    tokenizer.add_text(word);
    output.append(word).append(" ");
  }
  output.pop_back();
  return output;
}

// Whether these ids end within a reply of ours.
bool has_reply_begun(const Json& ids) {
  std::vector<TokenId> marks;
  Tokenizer tokenizer(0, 1, 2);
  tokenizer.list_ids_in(marks);
  tokenizer.add_text(first_word);
  tokenizer.add_token(hash_bytes("assistant"));
  const auto items = json_items(ids);
  const auto last = std::find_first_of(items.rbegin(), items.rend(), marks.begin(), marks.end(),
                                       [](const Json& item, TokenId mark) { return json_as<TokenId>(item) == mark; });
  return last != items.rend() && json_as<TokenId>(*last) == marks.front();
}

// As vLLM's NixlConnector does it, but nothing moves: the decode replica takes the prefill's word.
void read_transfer(const Json& params, Completion& completion) {
  completion.hands_over = json_as<bool>(json_at(params, "do_remote_decode")).value_or(false);
  if (!json_as<bool>(json_at(params, "do_remote_prefill")).value_or(false)) return;
  completion.job.received_tokens = json_as<std::uint32_t>(json_at(params, "remote_num_tokens")).value_or(0);
  completion.prefill_cached_tokens = json_as<std::uint32_t>(json_at(params, "remote_prefill_cached_tokens"));
}

// An answer ends where the context does.
Result<std::uint32_t, Refusal> fit_output(std::uint64_t prompt_tokens, std::uint64_t output_tokens,
                                          std::uint64_t tokens_max) {
  if (prompt_tokens < tokens_max && output_tokens <= tokens_max) {
    return static_cast<std::uint32_t>(std::min(output_tokens, tokens_max - prompt_tokens));
  }
  return invalid(
      prompt_tokens < tokens_max ? "max_tokens" : "input_tokens",
      fmt::format("This model's maximum context length is {} tokens, and the request has {} of prompt and {} "
                  "of output. Ask for less, or start the emulator with a larger --cache-tokens.",
                  tokens_max, prompt_tokens, output_tokens));
}

Result<Completion, Refusal> read_request(Api api, const Json& request, const Settings& settings) {
  const auto options = read_options(request, settings);
  if (!options) return options.error();
  const std::uint64_t tokens_max = settings.engine.cache_tokens;
  Tokenizer tokenizer(chain(hash_bytes(options->model), hash_bytes(options->salt)), settings.engine.page_tokens,
                      tokens_max);
  Sequence sequence;
  sequence.salt = options->salt;
  sequence.adapter_id = std::ranges::find(settings.models, options->model) - settings.models.begin();
  if (sequence.adapter_id > 0) sequence.adapter = options->model;
  const bool returns_ids = options->stream && json_as<bool>(json_at(request, "return_token_ids")).value_or(false);
  if (settings.kv_events || returns_ids) tokenizer.list_ids_in(sequence.ids);
  const Json& params = json_at(request, "kv_transfer_params");
  const Json& ids = api == Api::chat ? json_at(params, "prompt_token_ids") : json_at(request, "prompt");
  const bool is_given_as_ids = api == Api::chat && !json_items(ids).empty() && add_text_or_ids(ids, tokenizer);
  if (!is_given_as_ids) {
    const Checked added = api == Api::chat ? add_chat(request, tokenizer) : add_prompt(request, tokenizer);
    if (!added) return added.error();
  }
  const auto output_tokens = fit_output(tokenizer.tokens(), options->output_tokens, tokens_max);
  if (!output_tokens) return output_tokens.error();
  sim::Job job{.prompt_tokens = static_cast<std::uint32_t>(tokenizer.tokens()), .output_tokens = *output_tokens};
  std::string output = invent_output(api, has_reply_begun(ids), job.output_tokens, tokenizer);
  job.chunks = std::move(tokenizer).take_pages();
  Completion completion{.api = api,
                        .model = std::string(options->model),
                        .stream = options->stream,
                        .stream_usage = options->stream_usage,
                        .reports_cached_tokens = settings.reports_cached_tokens,
                        .returns_ids = returns_ids,
                        .page_tokens = settings.engine.page_tokens,
                        .job = std::move(job),
                        .output = std::move(output),
                        .sequence = std::move(sequence)};
  read_transfer(params, completion);
  return completion;
}

Result<std::vector<TokenId>, Refusal> prompt_ids(Api api, const Json& request, const Settings& settings) {
  std::vector<TokenId> ids;
  Tokenizer tokenizer(0, settings.engine.page_tokens, settings.engine.cache_tokens);
  tokenizer.list_ids_in(ids);
  const Checked added = api == Api::chat ? add_chat(request, tokenizer) : add_prompt(request, tokenizer);
  if (!added) return added.error();
  if (tokenizer.tokens() > ids.size()) return invalid("", "The prompt does not fit the cache: raise --cache-tokens.");
  return ids;
}

Refusal no_object() {
  return invalid("",
                 fmt::format("The body must be a JSON object in UTF-8, nested at most {} deep, with at most {} values.",
                             json_depth_max, json_values_max));
}

}  // namespace

Result<Completion, Refusal> read_completion(Api api, std::string_view body, const Settings& settings) {
  const Json request = parse_json(body);
  if (!request.is_object()) return no_object();
  return read_request(api, request, settings);
}

Result<std::string, Refusal> render_prompt(Api api, std::string_view body, const Settings& settings) {
  const Json request = parse_json(body);
  if (!request.is_object()) return no_object();
  if (const auto options = read_options(request, settings); !options) return options.error();
  const auto ids = prompt_ids(api, request, settings);
  if (!ids) return ids.error();
  const std::string rendered = fmt::format(R"({{"token_ids":[{}]}})", fmt::join(*ids, ","));
  return api == Api::chat ? rendered : '[' + rendered + ']';
}

Result<std::string, Refusal> tokenize_prompt(std::string_view body, const Settings& settings) {
  const Json request = parse_json(body);
  if (!request.is_object()) return no_object();
  if (const auto model = read_model(request, settings); !model) return model.error();
  const bool chat = !json_at(request, "messages").is_null();
  if (!chat && !json_at(request, "prompt").is_string()) return invalid("prompt", "`prompt` must be a string.");
  const auto ids = prompt_ids(chat ? Api::chat : Api::text, request, settings);
  if (!ids) return ids.error();
  return fmt::format(R"({{"count":{},"max_model_len":{},"tokens":[{}],"token_strs":null}})", ids->size(),
                     settings.engine.cache_tokens, fmt::join(*ids, ","));
}

}  // namespace warmroute::emulator
