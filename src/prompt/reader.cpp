#include "prompt/reader.hpp"

#include "prompt/escapes.hpp"
#include "prompt/form.hpp"
#include "prompt/format.hpp"
#include "prompt/json_hashing.hpp"

namespace warmroute::prompt {
namespace {

// Longer than any name that a replica may list, so a name that was cut matches none.
constexpr std::size_t model_bytes_max = 4096;

constexpr auto other_keys = keys("model", "stream", "prompt_cache_key");
constexpr Format other_format{other_keys, [](const JsonTree&, BlockBuilder&) { return false; },
                              [](const JsonTree&, Head&) {}};

const Format& format_of(Api api) {
  switch (api) {
    case Api::chat: return chat_format;
    case Api::completions: return completions_format;
    case Api::other: break;
  }
  return other_format;
}

}  // namespace

Api api_for_path(std::string_view path) {
  path = path.substr(0, path.find('?'));
  if (path.ends_with('/')) path.remove_suffix(1);
  // llama.cpp answers chat without "/v1" too. Its own "/completions" takes the same prompts.
  if (path.starts_with("/v1/")) path.remove_prefix(3);
  if (path == "/chat/completions") return Api::chat;
  if (path == "/completions") return Api::completions;
  return Api::other;
}

struct Reader::State {
  JsonTree tree;
  BlockBuilder builder;
};

Reader::Reader() : state_(std::make_unique<State>()) {}
Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

Fingerprint Reader::read(Api api, std::string_view body, std::string_view session) {
  auto& [tree, builder] = *state_;
  const Format& format = format_of(api);
  const bool parsed = tree.parse(body, format.keys);

  Fingerprint fingerprint;
  fingerprint.size_bytes = clamp_size(body.size());
  if (const Node& model = tree["model"]; model.kind == Kind::string) {
    fingerprint.model = unescaped(model.text.substr(0, model_bytes_max));
  }
  if (fingerprint.model.empty()) fingerprint.model = model_in_form(body).substr(0, model_bytes_max);
  const Node& stream = tree["stream"];
  fingerprint.stream = stream.kind == Kind::atom && stream.text == "true";
  if (const Node& key = tree["prompt_cache_key"]; key.kind == Kind::string && !key.empty()) session = key.text;
  if (!session.empty()) fingerprint.hint = chain(hash_bytes(fingerprint.model), hash_bytes(session));
  if (parsed) {
    builder.reset();
    add_options(tree, scope_keys, builder);
    if (format.read_prompt(tree, builder)) builder.finish(fingerprint);
  }
  tree.trim();
  return fingerprint;
}

Hash Reader::head_hash(Api api, std::string_view body, std::uint32_t characters) {
  JsonTree& tree = state_->tree;
  const Format& format = format_of(api);
  Head head(characters);
  if (api != Api::other && tree.parse(body, format.keys)) format.read_head(tree, head);
  tree.trim();
  return head.empty() ? hash_bytes(body.substr(0, characters)) : head.hash();
}

}  // namespace warmroute::prompt
