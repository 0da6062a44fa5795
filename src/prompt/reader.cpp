#include "prompt/reader.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "prompt/escapes.hpp"
#include "prompt/form.hpp"
#include "prompt/format.hpp"
#include "prompt/options.hpp"

namespace warmroute::prompt {
namespace {

constexpr auto other_keys = keys("model", "stream", "prompt_cache_key");
constexpr Format other_format{other_keys, [](const JsonTree&, const TemplateOrder&, BlockBuilder&) { return false; },
                              [](const JsonTree&, Head&) {}};

const Format& format_of(Api api, const Format* own) {
  switch (api) {
    case Api::chat: return chat_format;
    case Api::completions: return completions_format;
    case Api::messages: return messages_format;
    case Api::responses: return responses_format;
    case Api::embeddings:
    case Api::rerank: return scoring_format;
    case Api::inputs: return inputs_format;
    case Api::generate: return generate_format;
    case Api::token_generate: return token_generate_format;
    case Api::llama_completion: return llama_completion_format;
    case Api::ollama_chat: return ollama_chat_format;
    case Api::ollama_generate: return ollama_generate_format;
    case Api::own:
    case Api::bytes:
    case Api::other: break;
  }
  return own == nullptr ? other_format : *own;
}

// Embeddings have an `input` too, and none of these.
constexpr auto only_responses_keys = keys("instructions", "max_output_tokens", "stream", "tools", "temperature",
                                          "reasoning", "store", "previous_response_id", "conversation");
constexpr auto telling_keys =
    join(keys("messages", "system", "anthropic_version", "prompt", "inputs", "input", "query", "documents"),
         only_responses_keys);

bool has_roles(const Node& input) {
  return input.kind == Kind::array && !input.empty() && !(*input.begin())["role"].empty();
}

Api api_of(const JsonTree& body) {
  const auto has = [&body](std::string_view key) { return body[key].kind != Kind::null; };
  if (has("messages")) return has("system") || has("anthropic_version") ? Api::messages : Api::chat;
  if (has("input")) {
    return std::ranges::any_of(only_responses_keys, has) || has_roles(body["input"]) ? Api::responses : Api::embeddings;
  }
  if (has("prompt")) return Api::completions;
  if (has("inputs")) return Api::inputs;
  return has("query") && has("documents") ? Api::rerank : Api::bytes;
}

std::uint32_t output_limit_of(const Format& format, const JsonTree& body) {
  std::uint32_t tokens = 0;
  const auto read = [&tokens](const Node& limit) {
    if (limit.kind == Kind::atom) std::from_chars(limit.text.begin(), limit.text.end(), tokens);
  };
  if (format.output_limit != nullptr) {
    read(format.output_limit(body));
  } else {
    for (const std::string_view key : output_limit_keys) read(body[key]);
  }
  return tokens;
}

// An engine may run a Responses request's tools itself, and its items may refer to stored ones.
bool shows_whole_prompt(Api api, const JsonTree& body) {
  constexpr std::array whole{Api::chat,     Api::completions,    Api::messages,
                             Api::generate, Api::token_generate, Api::llama_completion};
  if (!body["session_params"].empty() || !body["prompt_embeds"].empty()) return false;
  if (api != Api::responses) return std::ranges::find(whole, api) != whole.end();
  for (const Node& item : body["input"]) {
    if (item["role"].empty()) return false;
  }
  return body["tools"].empty() && body["prompt"].empty();
}

// 0 if that is not known.
std::uint16_t choices_of(Api api, const JsonTree& body) {
  if (api == Api::responses) return body["tools"].empty() ? 1 : 0;
  if (api != Api::chat && api != Api::completions) return api == Api::messages ? 1 : 0;
  if (!body["n_predict"].empty()) return 0;
  std::uint64_t each = 1;
  for (const std::string_view key : choice_keys) {
    const std::string_view text = body[key].text;
    std::uint16_t count = 1;
    if (!text.empty() && std::from_chars(text.begin(), text.end(), count).ec != std::errc()) return 0;
    each = std::max<std::uint64_t>(each, count);
  }
  const Node& batch = body["prompt"];
  if (batch.kind == Kind::raw && batch.text.find_first_of("[\"", 1) != std::string_view::npos) return 0;
  const std::uint64_t all = each * std::max(batch.descendants, 1U);
  return std::in_range<std::uint16_t>(all) ? static_cast<std::uint16_t>(all) : 0;
}

}  // namespace

struct Reader::State {
  JsonTree tree;
  BlockBuilder builder;
};

Reader::Reader() : state_(std::make_unique<State>()) {}
Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

Fingerprint Reader::read(Api api, std::string_view body, std::string_view session, const Models& models,
                         const Format* own) {
  auto& [tree, builder] = *state_;
  const Format& format = format_of(api, own);
  const bool parsed = tree.parse(body, format.keys);

  Fingerprint fingerprint;
  fingerprint.size_bytes = clamp_size(body.size());
  if (const Node& model = tree["model"]; model.kind == Kind::string) {
    fingerprint.model = unescaped(model.text.substr(0, model_bytes_max));
  }
  if (fingerprint.model.empty()) fingerprint.model = model_in_form(body).substr(0, model_bytes_max);
  const Node& stream = tree["stream"];
  fingerprint.stream = stream.kind == Kind::atom ? stream.text == "true" : format.streams_by_default;
  fingerprint.output_tokens_max = output_limit_of(format, tree);
  const ModelTraits& traits = models[fingerprint.model];
  if (const Node& key = tree["prompt_cache_key"]; key.kind == Kind::string && !key.empty()) session = key.text;
  const std::string& cache_name = traits.cache_name.empty() ? fingerprint.model : traits.cache_name;
  if (!session.empty()) fingerprint.hint = chain(hash_bytes(cache_name), hash_bytes(session));
  builder.reset();
  if (api == Api::bytes) {
    builder.add_text(body);
    builder.finish(fingerprint);
  } else if (parsed) {
    if (format.continues != nullptr) fingerprint.continues = format.continues(tree);
    add_scope(tree, traits.cache_name, builder);
    if (may_skip_cache(tree)) builder.set_may_skip_cache();
    if (format.read_prompt(tree, traits.order, builder)) builder.finish(fingerprint);
    fingerprint.choices = choices_of(api, tree);
  }
  if (fingerprint.continues != 0 || !shows_whole_prompt(api, tree)) fingerprint.is_plain_text = false;
  tree.trim();
  return fingerprint;
}

Api Reader::guess_api(std::string_view body) {
  JsonTree& tree = state_->tree;
  const Api api = tree.parse(body, telling_keys) ? api_of(tree) : Api::bytes;
  tree.trim();
  return api;
}

Hash Reader::head_hash(Api api, std::string_view body, std::uint32_t characters, const Format* own) {
  JsonTree& tree = state_->tree;
  const Format& format = format_of(api, own);
  Head head(characters);
  if (api != Api::other && tree.parse(body, format.keys)) format.read_head(tree, head);
  tree.trim();
  return head.empty() ? hash_bytes(body.substr(0, characters)) : head.hash();
}

}  // namespace warmroute::prompt
