#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace warmroute::wire {

// The keys that mean something in a reply.
enum class Key : std::uint8_t {
  none,  // past the end of a path
  other,
  envelope,  // Responses and Anthropic's events wrap the reply in "response" or "message"
  id,
  type,
  error,
  choices,
  delta,
  output,  // any of the names of generated text
  finish,
  role,
  code,
  call,
  usage,
  details,
  prompt_tokens,
  input_tokens,
  output_tokens,
  cached_tokens,
  cache_read,
  cache_creation,
  timings,
  cache_n,
  prompt_n,
  prompt_ms,
  predicted_n,
  token_ids,
  index,
  meta_info,
  done,  // llama.cpp's "stop" too
  prompt_eval_count,
  prompt_eval_cached_count,
  prompt_eval_duration,
  eval_count,
};

struct ReplyValue {
  // The keys from the root down to a value. Arrays are passed through without a trace.
  using Path = std::array<Key, 4>;
  enum class Kind : std::uint8_t { atom, string, object, array };

  Path path;
  Kind kind;
  std::string_view text;  // only the start of a long string, with its escapes; valid until the next call
};

// Finds the values under known keys in JSON that comes in pieces, in constant memory. It validates nothing.
class ReplyScanner {
 public:
  using Value = ReplyValue;
  using Path = Value::Path;
  using Kind = Value::Kind;

  // Consumes `piece` up to the next value, or to its end. An object or array is reported as it opens.
  std::optional<Value> next(std::string_view& piece);

 private:
  std::optional<Value> read_mark(char mark);
  const char* begin_string(const char* at, const char* end);
  const char* read_string(const char* at, const char* end);
  const char* read_atom(const char* at, const char* end);
  void read_key(std::string_view name);
  std::optional<Value> take_value(Kind kind);
  [[nodiscard]] bool on_known_path() const { return depth_ > 0 && known_depth_ == depth_; }

  std::array<char, 96> token_{};  // the last string or atom: a key if a colon follows, and otherwise a value
  std::uint8_t token_bytes_ = 0;
  bool token_is_string_ = false;
  bool in_string_ = false;
  bool escaped_ = false;  // the last piece ended in the middle of an escape
  Path path_{};
  std::uint32_t depth_ = 0;        // open objects
  std::uint32_t known_depth_ = 0;  // how many of them, from the root, are at a known key
};

}  // namespace warmroute::wire
