// Embeddings and reranking. Engines keep no useful prefix of these, so only their size is read.

#include "prompt/format.hpp"
#include "prompt/json_hashing.hpp"

namespace warmroute::prompt {
namespace {

constexpr auto text_keys = keys("input", "messages", "content", "documents", "texts");
constexpr auto scoring_keys = join(keys("model", "query"), text_keys);

std::uint64_t texts_bytes(const Node& texts) {
  if (texts.kind == Kind::raw) return token_ids_bytes(texts);
  if (texts.kind != Kind::array) return text_bytes(texts);
  std::uint64_t bytes = 0;
  for (const Node& text : texts) bytes += texts_bytes(text);
  return bytes;
}

bool read_scoring_prompt(const JsonTree& body, const TemplateOrder& /*order*/, BlockBuilder& out) {
  const std::uint64_t query_bytes = texts_bytes(body["query"]);
  for (const std::string_view key : text_keys) {
    out.add_unhashed(texts_bytes(body[key]));
    // A reranker reads the query again with each document.
    for ([[maybe_unused]] const Node& document : body[key]) out.add_unhashed(query_bytes);
  }
  return true;
}

}  // namespace

constinit const Format scoring_format{scoring_keys, read_scoring_prompt, [](const JsonTree&, Head&) {}};

}  // namespace warmroute::prompt
