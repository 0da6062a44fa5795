#include "wire/reply_scanner.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/word_scan.hpp"

namespace warmroute::wire {
namespace {

constexpr auto known_keys = std::to_array<std::pair<std::string_view, Key>>({
    {"response", Key::envelope},
    {"message", Key::envelope},
    {"id", Key::id},
    {"type", Key::type},
    {"object", Key::type},
    {"error", Key::error},
    {"choices", Key::choices},
    {"delta", Key::delta},
    {"content", Key::output},
    {"text", Key::output},
    {"reasoning", Key::output},
    {"reasoning_content", Key::output},
    {"refusal", Key::output},
    {"thinking", Key::output},
    {"partial_json", Key::output},
    {"finish_reason", Key::finish},
    {"stop_reason", Key::finish},
    {"output", Key::output},
    {"role", Key::role},
    {"code", Key::code},
    {"tool_calls", Key::call},
    {"function_call", Key::call},
    {"usage", Key::usage},
    {"prompt_tokens_details", Key::details},
    {"input_tokens_details", Key::details},
    {"prompt_tokens", Key::prompt_tokens},
    {"input_tokens", Key::input_tokens},
    {"completion_tokens", Key::output_tokens},
    {"output_tokens", Key::output_tokens},
    {"cached_tokens", Key::cached_tokens},
    {"cache_read_input_tokens", Key::cache_read},
    {"cache_creation_input_tokens", Key::cache_creation},
    {"timings", Key::timings},
    {"cache_n", Key::cache_n},
    {"prompt_n", Key::prompt_n},
    {"prompt_ms", Key::prompt_ms},
    {"predicted_n", Key::predicted_n},
    {"token_ids", Key::token_ids},
    {"output_ids", Key::token_ids},
    {"index", Key::index},
    {"meta_info", Key::meta_info},
    {"stop", Key::done},
    {"stop_type", Key::finish},
    {"done", Key::done},
    {"done_reason", Key::finish},
    {"prompt_eval_count", Key::prompt_eval_count},
    {"prompt_eval_cached_count", Key::prompt_eval_cached_count},
    {"prompt_eval_duration", Key::prompt_eval_duration},
    {"eval_count", Key::eval_count},
});

// Every key of every reply is looked up, so the names are laid out in a table with open addressing.
constexpr std::size_t table_size = 256;

constexpr std::size_t first_slot(std::string_view name) {
  return ((name.size() * 31) + (static_cast<unsigned char>(name.front()) * std::size_t{7}) +
          static_cast<unsigned char>(name.back())) %
         table_size;
}

constexpr auto key_table = [] {
  std::array<std::uint8_t, table_size> table{};  // places in known_keys, from 1
  for (std::size_t index = 0; index < known_keys.size(); ++index) {
    std::size_t slot = first_slot(known_keys.at(index).first);
    while (table.at(slot) != 0) slot = (slot + 1) % table_size;
    table.at(slot) = static_cast<std::uint8_t>(index + 1);
  }
  return table;
}();

Key key_named(std::string_view name) {
  if (name.empty()) return Key::other;
  for (std::size_t slot = first_slot(name); key_table.at(slot) != 0; slot = (slot + 1) % table_size) {
    if (const auto& [known, key] = known_keys.at(key_table.at(slot) - 1U); known == name) return key;
  }
  return Key::other;
}

// Whether the byte after `text` is escaped, given whether its first byte is.
bool escapes_next(std::string_view text, bool first_is_escaped) {
  const std::size_t last_plain = text.find_last_not_of('\\');
  if (last_plain == std::string_view::npos) return (text.size() % 2 == 1) != first_is_escaped;
  return (text.size() - 1 - last_plain) % 2 == 1;
}

// Whether each byte has a meaning of its own outside a string.
constexpr auto is_mark = [] {
  std::array<bool, 256> marks{};
  for (const unsigned char mark : std::string_view("\":{}[],")) marks.at(mark) = true;
  return marks;
}();

constexpr bool matters_off_path(char c) { return c == '"' || c == ':' || c == '{' || c == '}'; }

}  // namespace

[[gnu::flatten]] std::optional<ReplyScanner::Value> ReplyScanner::next(std::string_view& piece) {
  const char* at = piece.data();
  const char* const end = at + piece.size();
  std::optional<Value> value;
  if (in_string_) at = read_string(at, end);
  while (at != end && !value) {
    if (*at == '"') {
      at = begin_string(at + 1, end);
    } else if (!on_known_path() && !matters_off_path(*at)) {  // hurry through embeddings and the like
      at = std::find_if(at, end, [](char c) { return matters_off_path(c); });
    } else if (is_mark[static_cast<unsigned char>(*at)]) {
      value = read_mark(*at++);
    } else {
      at = read_atom(at, end);
    }
  }
  piece = {at, end};
  return value;
}

std::optional<ReplyScanner::Value> ReplyScanner::read_mark(char mark) {
  std::optional<Value> value;
  if (mark == ':') {
    read_key({token_.data(), token_bytes_});
  } else if (mark == '{' || mark == '[') {
    value = take_value(mark == '{' ? Kind::object : Kind::array);
    if (mark == '{') ++depth_;
  } else {
    if (token_is_string_ || token_bytes_ > 0) value = take_value(token_is_string_ ? Kind::string : Kind::atom);
    if (mark == '}' && depth_ > 0) known_depth_ = std::min(known_depth_, --depth_);
  }
  return value;
}

const char* ReplyScanner::read_atom(const char* at, const char* end) {
  std::size_t size = token_bytes_;
  for (; at != end && !is_mark[static_cast<unsigned char>(*at)]; ++at) {
    if (*at > ' ' && size < token_.size()) token_[size++] = *at;
  }
  token_bytes_ = static_cast<std::uint8_t>(size);
  return at;
}

// Most strings in a reply are keys. One that is short and plain is taken in a few steps, with its colon.
const char* ReplyScanner::begin_string(const char* at, const char* end) {
  constexpr std::size_t short_bytes = 32;
  if (static_cast<std::size_t>(end - at) > short_bytes + 1) {
    std::size_t size = 0;
    for (std::size_t plain = word_bytes; plain == word_bytes && size < short_bytes; size += plain) {
      plain = first_quote_or_backslash(at + size);
    }
    if (at[size] == '"' && at[size + 1] == ':') {
      read_key({at, size});
      return at + size + 2;
    }
    if (at[size] == '"') {
      std::memcpy(token_.data(), at, short_bytes);
      token_bytes_ = static_cast<std::uint8_t>(size);
      token_is_string_ = true;
      return at + size + 1;
    }
  }
  in_string_ = token_is_string_ = true;
  token_bytes_ = 0;
  return read_string(at, end);
}

const char* ReplyScanner::read_string(const char* at, const char* end) {
  while (in_string_ && at != end) {
    const std::string_view rest(at, end);
    const std::string_view text = rest.substr(0, rest.find('"'));
    token_bytes_ += static_cast<std::uint8_t>(text.copy(token_.data() + token_bytes_, token_.size() - token_bytes_));
    escaped_ = escapes_next(text, escaped_);
    if (text.size() == rest.size()) return end;
    at += text.size() + 1;
    in_string_ = std::exchange(escaped_, false);
  }
  return at;
}

void ReplyScanner::read_key(std::string_view name) {
  token_bytes_ = 0;
  token_is_string_ = false;
  if (depth_ == 0 || depth_ > path_.size() || known_depth_ + 1 < depth_) return;
  const Key key = key_named(name);
  path_.at(depth_ - 1) = key;
  known_depth_ = key == Key::other ? depth_ - 1 : depth_;
}

std::optional<ReplyScanner::Value> ReplyScanner::take_value(Kind kind) {
  const std::string_view text(token_.data(), std::exchange(token_bytes_, 0));
  token_is_string_ = false;
  if (!on_known_path()) return std::nullopt;
  Value value{path_, kind, text};
  for (std::size_t level = depth_; level < path_.size(); ++level) value.path[level] = Key::none;
  return value;
}

}  // namespace warmroute::wire
