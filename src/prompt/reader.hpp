#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "base/fingerprint.hpp"
#include "prompt/models.hpp"

namespace warmroute::prompt {

// Longer than any name that a replica may list, so a name that was cut matches none.
inline constexpr std::size_t model_bytes_max = 4096;

struct Format;

enum class Api : std::uint8_t {
  chat,
  completions,
  messages,
  responses,
  embeddings,  // read for its size alone, as is the next
  rerank,
  inputs,
  generate,        // SGLang's own
  token_generate,  // vLLM's own
  llama_completion,
  ollama_chat,
  ollama_generate,
  own,    // read by a Format that its API brings
  bytes,  // hashed as it is
  other,  // not read
};

// This many bytes after a body must be readable. Their values do not matter.
inline constexpr std::size_t padding_bytes = 64;

// Reads request bodies for routing. It reuses its buffers, so keep one for each thread.
class Reader {
 public:
  Reader();
  Reader(Reader&&) noexcept;
  Reader& operator=(Reader&&) noexcept;
  ~Reader();

  // With Api::other, or a prompt that cannot be read, there are no blocks and the size is the body's.
  // The hint comes from the body's `prompt_cache_key`, else from `session`.
  Fingerprint read(Api api, std::string_view body, std::string_view session = {}, const Models& models = {},
                   const Format* own = nullptr);

  // The API that a body seems to be written for, or Api::bytes.
  Api guess_api(std::string_view body);

  // The key of the prefix-hash policy: the first Unicode characters of the messages' or the prompt's text, or the first
  // token ids. A body without a readable prompt is keyed by its leading bytes.
  Hash head_hash(Api api, std::string_view body, std::uint32_t characters, const Format* own = nullptr);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace warmroute::prompt
