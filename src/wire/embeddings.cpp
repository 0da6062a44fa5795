#include "wire/embeddings.hpp"

#include <cmath>
#include <limits>

#include "base/json.hpp"
#include "wire/json_text.hpp"

namespace warmroute::wire {
namespace {

constexpr std::size_t embedding_width_max = 16384;

std::vector<float> read_embedding(std::span<const Json> numbers) {
  if (numbers.size() > embedding_width_max) return {};
  std::vector<float> embedding;
  embedding.reserve(numbers.size());
  for (const Json& number : numbers) {
    const auto value = json_as<double>(number);
    if (!value || std::abs(*value) > std::numeric_limits<float>::max()) return {};
    embedding.push_back(static_cast<float>(*value));
  }
  return embedding;
}

}  // namespace

std::string embeddings_request(std::string_view model, std::span<const std::string> texts) {
  std::string body = R"({"model":)" + json_string(model) + R"(,"encoding_format":"float","input":[)";
  for (const std::string& text : texts) {
    if (&text != texts.data()) body += ',';
    append_json_string(body, text);
  }
  return body + "]}";
}

std::vector<std::vector<float>> read_embeddings(std::string_view body) {
  const Json reply = parse_json(body);
  const auto data = json_items(json_at(reply, "data"));
  std::vector<std::vector<float>> embeddings(data.size());
  std::size_t position = 0;
  std::size_t width = 0;
  for (const Json& entry : data) {
    const auto index = json_as<std::size_t>(json_at(entry, "index")).value_or(position);
    if (index >= embeddings.size() || !embeddings[index].empty()) return {};
    embeddings[index] = read_embedding(json_items(json_at(entry, "embedding")));
    if (position++ == 0) width = embeddings[index].size();
    if (width == 0 || embeddings[index].size() != width) return {};
  }
  return embeddings;
}

}  // namespace warmroute::wire
