#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "lab/emulator/refusal.hpp"
#include "lab/emulator/sequence.hpp"
#include "lab/emulator/settings.hpp"
#include "lab/sim/engine.hpp"

namespace warmroute::emulator {

enum class Api : std::uint8_t { chat, text };

// A request, and the answer that it will get.
struct Completion {
  Api api = Api::chat;
  std::string model;
  bool stream = false;
  bool stream_usage = false;
  bool reports_cached_tokens = true;
  bool returns_ids = false;                            // which the sequence then lists
  bool hands_over = false;                             // it is the prefill of a split request
  std::optional<std::uint32_t> prefill_cached_tokens;  // for its decoding, which has `received_tokens` in its job
  std::uint32_t page_tokens = 1;
  sim::Job job;        // fits the cache; has no id yet
  std::string output;  // follows from the prompt; one word a token, each but a chat's first after a space
  Sequence sequence;   // lacks its pages, which are the job's chunks
};

Result<Completion, Refusal> read_completion(Api api, std::string_view body, const Settings& settings);

// The JSON with which vLLM's /render routes give a request's token ids.
Result<std::string, Refusal> render_prompt(Api api, std::string_view body, const Settings& settings);

// The JSON of vLLM's /tokenize, for a body with `messages` or a `prompt`.
Result<std::string, Refusal> tokenize_prompt(std::string_view body, const Settings& settings);

}  // namespace warmroute::emulator
