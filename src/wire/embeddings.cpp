#include "wire/embeddings.hpp"

#include <simdjson.h>

#include <cmath>
#include <cstdint>
#include <limits>

#include "wire/json_text.hpp"

namespace warmroute::wire {
namespace {

constexpr std::size_t embedding_width_max = 16384;

std::vector<float> read_embedding(simdjson::dom::element entry) {
  simdjson::dom::array numbers;
  if (entry["embedding"].get(numbers) != simdjson::SUCCESS || numbers.size() > embedding_width_max) return {};
  std::vector<float> embedding;
  embedding.reserve(numbers.size());
  for (const simdjson::dom::element number : numbers) {
    double value = 0;
    if (number.get(value) != simdjson::SUCCESS || std::abs(value) > std::numeric_limits<float>::max()) return {};
    embedding.push_back(static_cast<float>(value));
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
  simdjson::dom::parser parser;
  simdjson::dom::array data;
  if (parser.parse(body.data(), body.size())["data"].get(data) != simdjson::SUCCESS) return {};
  std::vector<std::vector<float>> embeddings(data.size());
  std::size_t position = 0;
  std::size_t width = 0;
  for (const simdjson::dom::element entry : data) {
    std::uint64_t index = 0;
    if (entry["index"].get(index) != simdjson::SUCCESS) index = position;
    if (index >= embeddings.size() || !embeddings[index].empty()) return {};
    embeddings[index] = read_embedding(entry);
    if (position++ == 0) width = embeddings[index].size();
    if (width == 0 || embeddings[index].size() != width) return {};
  }
  return embeddings;
}

}  // namespace warmroute::wire
