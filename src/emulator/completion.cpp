#include "emulator/completion.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "emulator/tokenizer.hpp"
#include "sim/workload.hpp"

namespace warmroute::emulator {
namespace {

namespace dom = simdjson::dom;
using Checked = Result<std::monostate, Refusal>;

constexpr std::uint64_t default_output_tokens = 16;
constexpr std::uint32_t media_tokens = 256;

Refusal invalid(std::string_view member, std::string message) {
  return {.member = member, .message = std::move(message)};
}

// Null counts as absent.
std::optional<dom::element> find(dom::object object, std::string_view key) {
  dom::element value;
  if (object[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return value;
}

template <class T>
bool read(dom::element element, T& value) {
  return element.get(value) == simdjson::SUCCESS;
}

// Leaves `value` alone if the field is absent; false if it has another type.
template <class T>
bool read_optional(dom::object object, std::string_view key, T& value) {
  const auto field = find(object, key);
  return !field || read(*field, value);
}

struct Options {
  std::string_view model;
  std::string_view salt;
  std::uint64_t output_tokens = default_output_tokens;
  bool stream = false;
  bool stream_usage = false;
};

Result<std::string_view, Refusal> read_model(dom::object request, const Settings& settings) {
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

Result<Options, Refusal> read_options(dom::object request, const Settings& settings) {
  const auto model = read_model(request, settings);
  if (!model) return model.error();
  Options options{.model = *model};
  if (const auto salt = find(request, "cache_salt");
      salt && !(read(*salt, options.salt) && is_valid_salt(options.salt))) {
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
  if (const auto field = find(request, "stream_options")) {
    if (!options.stream) return invalid("stream_options", "`stream_options` needs `stream` to be true.");
    if (dom::object object; !read(*field, object) || !read_optional(object, "include_usage", options.stream_usage)) {
      return invalid("stream_options", "`stream_options` must look like {\"include_usage\": true}.");
    }
  }
  return options;
}

void add_json(dom::object object, std::string_view key, Tokenizer& tokenizer) {
  const auto field = find(object, key);
  if (dom::array list; !field || (read(*field, list) && list.size() == 0)) return;
  tokenizer.add_text(simdjson::minify(*field));
}

bool add_part(dom::element element, Tokenizer& tokenizer) {
  dom::object part;
  if (!read(element, part)) return false;
  if (const auto field = find(part, "text")) {
    std::string_view text;
    if (!read(*field, text)) return false;
    tokenizer.add_text(text);
  } else {
    tokenizer.add_copies(hash_bytes(simdjson::minify(element)), media_tokens);
  }
  return true;
}

bool add_content(dom::element content, Tokenizer& tokenizer) {
  if (std::string_view text; read(content, text)) {
    tokenizer.add_text(text);
    return true;
  }
  dom::array parts;
  if (!read(content, parts)) return false;
  bool readable = true;
  for (const dom::element part : parts) readable = readable && add_part(part, tokenizer);
  return readable;
}

// The template: tools, then each message as a token for its role and its content, then the assistant's role. It only
// ever appends, so a reply that comes back in the next turn is found in the cache.
Checked add_chat(dom::object request, Tokenizer& tokenizer) {
  dom::array messages;
  if (request["messages"].get(messages) != simdjson::SUCCESS || messages.size() == 0) {
    return invalid("messages", "`messages` must be a list of at least one message.");
  }
  add_json(request, "tools", tokenizer);
  for (const dom::element element : messages) {
    dom::object message;
    std::string_view role;
    if (!read(element, message) || message["role"].get(role) != simdjson::SUCCESS) {
      return invalid("messages", "Each of `messages` must be an object with a `role`.");
    }
    tokenizer.add_token(hash_bytes(role));
    if (const auto content = find(message, "content"); content && !add_content(*content, tokenizer)) {
      return invalid("messages", "A message's `content` must be a string or a list of parts.");
    }
    for (const char* key : {"name", "tool_calls", "tool_call_id"}) add_json(message, key, tokenizer);
  }
  bool opens_reply = true;
  if (!read_optional(request, "add_generation_prompt", opens_reply)) {
    return invalid("add_generation_prompt", "`add_generation_prompt` must be true or false.");
  }
  if (opens_reply) tokenizer.add_token(hash_bytes("assistant"));
  return {};
}

bool add_text_or_ids(dom::element prompt, Tokenizer& tokenizer) {
  if (prompt.is_string()) return add_content(prompt, tokenizer);
  dom::array ids;
  if (!read(prompt, ids)) return false;
  for (const dom::element element : ids) {
    std::uint64_t id = 0;
    if (!read(element, id)) return false;
    tokenizer.add_id(id);
  }
  return true;
}

Checked add_prompt(dom::object request, Tokenizer& tokenizer) {
  auto prompt = find(request, "prompt");
  if (dom::array batch; prompt && read(*prompt, batch) && batch.size() == 1 && !(*batch.begin()).is_number()) {
    prompt = *batch.begin();
  }
  if (!prompt || !add_text_or_ids(*prompt, tokenizer)) {
    return invalid("prompt", "`prompt` must be one string or one list of token ids; the emulator takes no batches.");
  }
  if (tokenizer.tokens() == 0) return invalid("prompt", "`prompt` must not be empty.");
  return {};
}

// The first word tells whoever reads a reply that no model wrote it.
std::string invent_output(Api api, Hash prompt, std::uint32_t tokens) {
  std::string output = api == Api::chat ? "emulated" : " emulated";
  if (tokens > 1) output += ' ' + sim::text_of({.id = prompt, .tokens = tokens - 1});
  return output;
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

Result<Completion, Refusal> read_request(Api api, dom::object request, const Settings& settings) {
  const auto options = read_options(request, settings);
  if (!options) return options.error();
  const std::uint64_t tokens_max = settings.engine.cache_tokens;
  Tokenizer tokenizer(chain(hash_bytes(options->model), hash_bytes(options->salt)), settings.engine.page_tokens,
                      tokens_max);
  Sequence sequence;
  sequence.salt = options->salt;
  sequence.adapter_id = std::ranges::find(settings.models, options->model) - settings.models.begin();
  if (sequence.adapter_id > 0) sequence.adapter = options->model;
  if (settings.kv_events) tokenizer.list_ids_in(sequence.ids);
  const Checked added = api == Api::chat ? add_chat(request, tokenizer) : add_prompt(request, tokenizer);
  if (!added) return added.error();
  const auto output_tokens = fit_output(tokenizer.tokens(), options->output_tokens, tokens_max);
  if (!output_tokens) return output_tokens.error();
  sim::Job job{.prompt_tokens = static_cast<std::uint32_t>(tokenizer.tokens()), .output_tokens = *output_tokens};
  std::string output = invent_output(api, tokenizer.hash(), job.output_tokens);
  tokenizer.add_text(output);
  job.chunks = std::move(tokenizer).take_pages();
  return Completion{.api = api,
                    .model = std::string(options->model),
                    .stream = options->stream,
                    .stream_usage = options->stream_usage,
                    .reports_cached_tokens = settings.reports_cached_tokens,
                    .page_tokens = settings.engine.page_tokens,
                    .job = std::move(job),
                    .output = std::move(output),
                    .sequence = std::move(sequence)};
}

Result<std::vector<TokenId>, Refusal> prompt_ids(Api api, dom::object request, const Settings& settings) {
  std::vector<TokenId> ids;
  Tokenizer tokenizer(0, settings.engine.page_tokens, settings.engine.cache_tokens);
  tokenizer.list_ids_in(ids);
  const Checked added = api == Api::chat ? add_chat(request, tokenizer) : add_prompt(request, tokenizer);
  if (!added) return added.error();
  if (tokenizer.tokens() > ids.size()) return invalid("", "The prompt does not fit the cache: raise --cache-tokens.");
  return ids;
}

// Valid until this thread's next call.
Result<dom::object, Refusal> parse(std::string_view body) {
  thread_local dom::parser parser;  // keeps its buffers between requests
  dom::object request;
  if (const auto error = parser.parse(body.empty() ? "" : body.data(), body.size()).get(request)) {
    return invalid("", fmt::format("The body must be a JSON object. {}", simdjson::error_message(error)));
  }
  return request;
}

}  // namespace

Result<Completion, Refusal> read_completion(Api api, std::string_view body, const Settings& settings) {
  const auto request = parse(body);
  if (!request) return request.error();
  return read_request(api, *request, settings);
}

Result<std::string, Refusal> render_prompt(Api api, std::string_view body, const Settings& settings) {
  const auto request = parse(body);
  if (!request) return request.error();
  if (const auto options = read_options(*request, settings); !options) return options.error();
  const auto ids = prompt_ids(api, *request, settings);
  if (!ids) return ids.error();
  const std::string rendered = fmt::format(R"({{"token_ids":[{}]}})", fmt::join(*ids, ","));
  return api == Api::chat ? rendered : '[' + rendered + ']';
}

Result<std::string, Refusal> tokenize_prompt(std::string_view body, const Settings& settings) {
  const auto request = parse(body);
  if (!request) return request.error();
  if (const auto model = read_model(*request, settings); !model) return model.error();
  const bool chat = find(*request, "messages").has_value();
  if (!chat && !(*request)["prompt"].is_string()) return invalid("prompt", "`prompt` must be a string.");
  const auto ids = prompt_ids(chat ? Api::chat : Api::text, *request, settings);
  if (!ids) return ids.error();
  return fmt::format(R"({{"count":{},"max_model_len":{},"tokens":[{}],"token_strs":null}})", ids->size(),
                     settings.engine.cache_tokens, fmt::join(*ids, ","));
}

}  // namespace warmroute::emulator
