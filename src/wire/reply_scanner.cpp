#include "wire/reply_scanner.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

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

constexpr std::size_t word_bytes = sizeof(std::uint64_t);

// The lowest bit of the result lies in the word's first byte that equals `byte`. 0 if there is none.
constexpr std::uint64_t first_place_of(unsigned char byte, std::uint64_t word) {
  constexpr std::uint64_t ones = 0x0101010101010101;
  const std::uint64_t zero_there = word ^ (ones * byte);
  return (zero_there - ones) & ~zero_there & (ones << 7U);
}

constexpr bool matters_off_path(char c) { return c == '"' || c == ':' || c == '{' || c == '}'; }

}  // namespace

[[gnu::flatten]] std::optional<ReplyScanner::Value> ReplyScanner::next(std::string_view& piece) {
  while (!piece.empty()) {
    if (in_string_) {
      if (!read_short_string(piece)) read_string(piece);
      continue;
    }
    if (!on_known_path()) {  // hurry through embeddings and the like
      piece = {std::ranges::find_if(piece, [](char c) { return matters_off_path(c); }), piece.end()};
      if (piece.empty()) break;
    }
    const char c = piece.front();
    piece.remove_prefix(1);
    if (auto value = read_byte(c)) return value;
  }
  return std::nullopt;
}

std::optional<ReplyScanner::Value> ReplyScanner::read_byte(char c) {
  std::optional<Value> value;
  switch (c) {
    case '"':
      in_string_ = token_is_string_ = true;
      token_bytes_ = 0;
      break;
    case ':': read_key(); break;
    case '{':
      value = take_value(Kind::object);
      ++depth_;
      break;
    case '[': value = take_value(Kind::array); break;
    case '}':
    case ']':
    case ',':
      if (token_is_string_ || token_bytes_ > 0) value = take_value(token_is_string_ ? Kind::string : Kind::atom);
      if (c == '}' && depth_ > 0) known_depth_ = std::min(known_depth_, --depth_);
      break;
    default:
      if (c > ' ' && token_bytes_ < token_.size()) token_.at(token_bytes_++) = c;
  }
  return value;
}

// Most strings in a reply are keys. One that is short and plain is taken in a few steps, eight bytes at a time.
bool ReplyScanner::read_short_string(std::string_view& piece) {
  constexpr std::size_t bytes_max = 32;
  if (std::endian::native != std::endian::little || token_bytes_ > 0 || escaped_) return false;
  for (std::size_t at = 0; at < bytes_max && at + word_bytes <= piece.size(); at += word_bytes) {
    std::uint64_t word = 0;
    std::memcpy(&word, piece.data() + at, word_bytes);
    std::memcpy(token_.data() + at, &word, word_bytes);
    const std::uint64_t found = first_place_of('"', word) | first_place_of('\\', word);
    if (found == 0) continue;
    const std::size_t size = at + static_cast<std::size_t>(std::countr_zero(found) / 8);
    if (piece[size] != '"') return false;
    token_bytes_ = static_cast<std::uint8_t>(size);
    piece.remove_prefix(size + 1);
    in_string_ = false;
    return true;
  }
  return false;
}

void ReplyScanner::read_string(std::string_view& piece) {
  const std::string_view text = piece.substr(0, piece.find('"'));
  token_bytes_ += static_cast<std::uint8_t>(text.copy(token_.data() + token_bytes_, token_.size() - token_bytes_));
  escaped_ = escapes_next(text, escaped_);
  piece.remove_prefix(text.size());
  if (piece.empty()) return;
  piece.remove_prefix(1);
  in_string_ = std::exchange(escaped_, false);
}

void ReplyScanner::read_key() {
  const std::string_view name(token_.data(), std::exchange(token_bytes_, 0));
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
  Value value{{}, kind, text};
  for (std::size_t level = 0; level < path_.size(); ++level)
    value.path[level] = level < depth_ ? path_[level] : Key::none;
  return value;
}

}  // namespace warmroute::wire
