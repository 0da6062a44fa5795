#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "base/template_order.hpp"
#include "prompt/block_builder.hpp"
#include "prompt/head.hpp"
#include "prompt/json_tree.hpp"

namespace warmroute::prompt {

// How to read one API's requests. Each is defined in a file of its own.
struct Format {
  std::span<const std::string_view> keys;  // the members of the body that it needs

  // False if the body holds no prompt of this format.
  bool (*read_prompt)(const JsonTree& body, const TemplateOrder& order, BlockBuilder& out);
  void (*read_head)(const JsonTree& body, Head& out);
  Hash (*continues)(const JsonTree& body) = nullptr;            // see Fingerprint
  const Node& (*output_limit)(const JsonTree& body) = nullptr;  // where that is not under output_limit_keys
  bool streams_by_default = false;
};

extern const Format chat_format;
extern const Format completions_format;
extern const Format generate_format;
extern const Format inputs_format;
extern const Format llama_completion_format;
extern const Format messages_format;
extern const Format ollama_chat_format;
extern const Format ollama_generate_format;
extern const Format responses_format;
extern const Format scoring_format;
extern const Format token_generate_format;

inline const Node& either(const Node& first, const Node& second) { return first.empty() ? second : first; }

// The size of a raw list of token ids.
inline std::uint64_t token_ids_bytes(const Node& ids) {
  return (static_cast<std::uint64_t>(std::ranges::count(ids.text, ',')) + 1) * nominal_bytes_per_token;
}

template <class... Keys>
constexpr std::array<std::string_view, sizeof...(Keys)> keys(Keys... names) {
  return {names...};
}

template <std::size_t... sizes>
constexpr auto join(const std::array<std::string_view, sizes>&... lists) {
  std::array<std::string_view, (sizes + ...)> all;
  auto end = all.begin();
  ((end = std::ranges::copy(lists, end).out), ...);
  return all;
}

// In any API, requests that differ in their model or in one of these share no cache.
inline constexpr auto cache_keys =
    keys("cache_salt", "extra_key", "lora_path", "lora", "add_special_tokens", "truncate_prompt_tokens");
inline constexpr auto scope_keys = join(keys("model", "truncation_side"), cache_keys);

// The later of these outranks the earlier.
inline constexpr auto output_limit_keys = keys("max_tokens", "max_completion_tokens", "max_output_tokens");

// With any of these, the output may pass that limit. The last is llama.cpp's own limit.
inline constexpr auto choice_keys = keys("n", "best_of", "n_cmpl", "n_predict");

inline constexpr auto common_keys = join(keys("stream", "prompt_cache_key"), output_limit_keys, scope_keys);

}  // namespace warmroute::prompt
