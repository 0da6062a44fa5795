#include "lab/sim/trace_formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include <boost/algorithm/string.hpp>
#include <unordered_map>
#include "base/recording.hpp"
#include "lab/sim/log_times.hpp"
#include "lab/sim/trace_lines.hpp"
#include "prompt/block_builder.hpp"
#include "prompt/reader.hpp"
#include "wire/json_text.hpp"
#include "wire/json_view.hpp"

namespace warmroute::sim {
namespace {

using wire::JsonObject;
using wire::JsonView;

static_assert(TraceLines::padding_bytes >= prompt::padding_bytes);

constexpr std::uint32_t bailian_block_tokens = 16;
constexpr double tokens_max = 100e6;
constexpr double milliseconds_max = 1e13;  // room for Unix time
constexpr std::uint32_t unstated_output_tokens = 256;

// What is wrong with a line. It never leaves this file.
class Damage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

bool is_utf8(std::string_view text) {
  namespace utf = boost::locale::utf;
  for (const char* at = text.begin(); at != text.end();) {
    constexpr std::uint64_t high_bits = 0x8080808080808080U;
    std::uint64_t word = high_bits;
    if (text.end() - at >= 8) std::memcpy(&word, at, sizeof word);
    if ((word & high_bits) == 0) {
      at += sizeof word;  // all ASCII
    } else if (!utf::is_valid_codepoint(utf::utf_traits<char>::decode(at, text.end()))) {
      return false;
    }
  }
  return true;
}

JsonView required(const JsonObject& line, std::string_view key) {
  if (!line[key].is_set()) throw Damage(fmt::format(R"("{}" is missing)", key));
  return line[key];
}

[[noreturn]] void refuse(std::string_view key, std::string_view expected, JsonView found) {
  throw Damage(fmt::format(R"("{}" must be {}, not {:.40})", key, expected, found.json));
}

std::uint32_t to_count(JsonView value, std::string_view key, double least) {
  const double number = value.number<double>().value_or(-1);
  if (number < least || number > tokens_max || number != std::floor(number)) {
    refuse(key, fmt::format("a whole number from {:.0f} to {:.0f}", least, tokens_max), value);
  }
  return static_cast<std::uint32_t>(number);
}

std::optional<double> milliseconds(const JsonObject& line, std::string_view key) {
  if (!line[key].is_set()) return std::nullopt;
  const double number = line[key].number<double>().value_or(-1);
  if (std::isnan(number) || number < 0 || number > milliseconds_max) {
    refuse(key, "a number from 0 to 1e13", line[key]);
  }
  return number;
}

void for_each_in(const JsonObject& line, std::string_view key, const std::function<void(JsonView)>& visit) {
  if (!required(line, key).for_each(visit)) refuse(key, "a list", line[key]);
}

TraceEntry read_schedule(const JsonObject& line) {
  TraceEntry entry{.delay_ms = milliseconds(line, "delay")};
  if (const auto text = line["timestamp"].text()) {
    entry.timestamp_ms = unix_ms_of(*text);
    if (!entry.timestamp_ms) entry.timestamp_ms = JsonView{*text}.number<double>();  // as nginx writes $msec
    if (!(entry.timestamp_ms >= 0 && entry.timestamp_ms <= milliseconds_max))
      refuse("timestamp", "a number of milliseconds, or a date like 2026-03-01T09:58:37Z", line["timestamp"]);
  } else {
    entry.timestamp_ms = milliseconds(line, "timestamp");
  }
  if (const JsonView session = line["session_id"]; session.is_set()) {
    const auto name = session.text();  // however it is escaped
    entry.session = name ? wire::json_string(*name) : std::string(session.json);
  }
  return entry;
}

std::uint64_t to_hash_id(JsonView id) {
  if (const auto whole = id.number<std::uint64_t>()) return *whole;
  if (const auto negative = id.number<std::int64_t>()) return static_cast<std::uint64_t>(*negative);
  const auto number = id.number<double>();  // 7.0, as data frames write it
  if (!number) refuse("hash_ids", "whole numbers", id);
  if (*number > tokens_max) refuse("hash_ids", "within 64 bits and without a decimal point, which rounds long ids", id);
  return to_count(id, "hash_ids", 0);
}

TraceEntry read_hashes(const JsonObject& line) {
  TraceEntry entry = read_schedule(line);
  entry.input_tokens = to_count(required(line, "input_length"), "input_length", 1);
  entry.output_tokens = to_count(required(line, "output_length"), "output_length", 0);
  entry.lacks_ids = !line["hash_ids"].is_set();
  if (!entry.lacks_ids)
    for_each_in(line, "hash_ids", [&entry](JsonView id) { entry.blocks.push_back({.id = to_hash_id(id)}); });
  if (!entry.timestamp_ms && entry.session.empty()) {
    throw Damage(R"("timestamp" is missing; give one, or "session_id" and "delay" for a closed loop)");
  }
  return entry;
}

// `unique` stands for text that no other request has.
TraceEntry read_blocks(const JsonObject& line, std::uint32_t block_tokens, std::uint64_t unique) {
  TraceEntry entry = read_hashes(line);
  if (entry.lacks_ids) {
    entry.blocks.push_back({.id = unique, .size = entry.input_tokens});
    return entry;
  }
  const std::size_t needed = (entry.input_tokens + block_tokens - 1) / block_tokens;
  const std::size_t given = entry.blocks.size();
  if (given != needed && given != entry.input_tokens / block_tokens) {
    throw Damage(fmt::format(R"("hash_ids" has {} ids, but {} tokens need {}: one for each block of {})", given,
                             entry.input_tokens, needed, block_tokens));
  }
  entry.blocks.resize(needed, {.id = unique});  // some traces give no id to a last, short block
  std::uint32_t left = entry.input_tokens;
  for (TraceBlock& block : entry.blocks) {
    block.size = std::min(left, block_tokens);
    left -= block.size;
  }
  return entry;
}

// Only the end of a message cuts a block short.
bool ends_message(std::uint32_t block_bytes) {
  using prompt::BlockBuilder;
  const std::uint32_t odd_bytes = block_bytes % BlockBuilder::block_bytes_min;
  return block_bytes < BlockBuilder::block_bytes_min ||
         (odd_bytes != 0 && odd_bytes != BlockBuilder::message_framing_bytes);
}

TraceEntry read_recorded(const JsonObject& line) {
  if (line[recording_key].is_set()) throw Damage("a second recording starts here; keep each in a file of its own");
  if (line["dropped"].is_set()) return {.dropped = to_count(line["dropped"], "dropped", 0)};
  TraceEntry entry = read_hashes(line);
  entry.estimated = line["estimated"].is_set();
  std::vector<std::uint32_t> sizes;
  for_each_in(line, "block_bytes", [&sizes](JsonView size) { sizes.push_back(to_count(size, "block_bytes", 1)); });
  if (entry.blocks.empty() || sizes.size() != entry.blocks.size()) {
    throw Damage(R"("hash_ids" and "block_bytes" must be equally long, and not empty)");
  }
  for (auto size = sizes.begin(); TraceBlock& block : entry.blocks) {
    block.size = *size++;
    block.ends_message = ends_message(block.size);
  }
  return entry;
}

void check_version(const JsonObject& header) {
  const std::uint32_t version = to_count(required(header, recording_key), recording_key, 1);
  if (version <= recording_version) return;
  throw Damage(fmt::format("the recording has format version {}, and this warmroute reads up to {}; upgrade warmroute",
                           version, recording_version));
}

std::uint32_t output_limit(const JsonObject& body) {
  for (const std::string_view key : {"max_completion_tokens", "max_tokens", "max_output_tokens"}) {
    // llama.cpp takes -1 for no limit.
    if (body[key].is_set() && body[key].json != "-1") return to_count(body[key], key, 0);
  }
  return unstated_output_tokens;
}

// Azure's files have no text in their cells, so quotes can only surround them.
std::vector<std::string> cells_of(std::string_view line) {
  std::vector<std::string> cells;
  boost::split(cells, line, boost::is_any_of(",;\t"));
  for (std::string& cell : cells) boost::trim_if(cell, boost::is_any_of("\" \r"));
  return cells;
}

TraceFormat format_of(const JsonObject& line) {
  if (line[recording_key].is_set()) return TraceFormat::recording;
  if (line["block_bytes"].is_set()) {
    throw Damage(fmt::format(R"(this recording lacks its first line; put {{"{}":{}}} before it)", recording_key,
                             recording_version));
  }
  if (line["messages"].is_set() || line["prompt"].is_set() || line["input"].is_set() || line["body"].is_set())
    return TraceFormat::bodies;
  if (line["chat_id"].is_set() && line["parent_chat_id"].is_set()) return TraceFormat::bailian;
  if (line["hash_ids"].is_set() || line["input_length"].is_set()) return TraceFormat::mooncake;
  throw Damage(R"(unknown format: expected "hash_ids" (a Mooncake trace), "messages", "prompt", "input" or "body" )"
               "(request bodies), or the first line of a recording");
}

}  // namespace

class TraceParser::State {
 public:
  explicit State(TraceReading::Times times) : times_(times) {}

  TraceEntry read(std::string_view text) {
    if (!is_utf8(text)) throw Damage("the text is not UTF-8, but perhaps UTF-16 or Latin-1; save the file as UTF-8");
    if (format_ == TraceFormat::azure) return read_azure(text);
    if (format_ == TraceFormat::unknown && !text.starts_with('{') && boost::icontains(text, "ContextTokens")) {
      format_ = TraceFormat::azure;
      columns_ = cells_of(text);
      return {};
    }
    const JsonObject line(JsonView{text});
    if (!line && format_ == TraceFormat::unknown && text.find('{') == std::string_view::npos)
      throw Damage(
          "unknown format: the first line must be a JSON object, a line of nginx's log, or a CSV header with "
          "ContextTokens");
    if (!line)
      throw Damage("not a complete JSON object; each line must hold exactly one, in UTF-8, and not end in CR alone");
    if (format_ == TraceFormat::unknown) {
      format_ = format_of(line);
      if (format_ == TraceFormat::recording) {
        check_version(line);
        return {};
      }
    }
    if (format_ == TraceFormat::recording) return read_recorded(line);
    TraceEntry entry = format_ == TraceFormat::bodies ? read_body(line, text) : read_lengths(line);
    const bool is_date = unix_ms_of(line["timestamp"].text().value_or("")).has_value();
    if (entry.timestamp_ms && !is_date && counts_seconds(*entry.timestamp_ms)) *entry.timestamp_ms *= 1000;
    return entry;
  }

  [[nodiscard]] TraceFormat format() const { return format_; }
  [[nodiscard]] bool has_guessed_seconds() const { return has_guessed_seconds_; }

 private:
  // The first time decides.
  bool counts_seconds(double timestamp) {
    using Times = TraceReading::Times;
    constexpr double year_2017 = 1.5e9;
    constexpr double year_2049 = 2.5e9;
    if (times_ == Times::automatic) {
      has_guessed_seconds_ = timestamp >= year_2017 && timestamp <= year_2049 && format_ != TraceFormat::bailian;
      times_ = has_guessed_seconds_ || format_ == TraceFormat::bailian ? Times::seconds : Times::milliseconds;
    }
    return times_ == Times::seconds;
  }

  TraceEntry read_lengths(const JsonObject& line) {
    const bool is_bailian = format_ == TraceFormat::bailian;
    TraceEntry entry = read_blocks(line, is_bailian ? bailian_block_tokens : mooncake_block_tokens, scramble(++lines_));
    if (!is_bailian) return entry;
    const std::string id(required(line, "chat_id").json);
    const auto parent = first_chats_.find(std::string(line["parent_chat_id"].json));
    entry.session = parent == first_chats_.end() ? id : parent->second;
    first_chats_.emplace(id, entry.session);
    return entry;
  }

  TraceEntry read_azure(std::string_view text) {
    const std::vector<std::string> cells = cells_of(text);
    if (std::ranges::all_of(cells, &std::string::empty)) return {};
    if (cells.size() != columns_.size())
      throw Damage(fmt::format("it has {} cells, and the first line {}", cells.size(), columns_.size()));
    const auto cell = [&](std::string_view name) {
      const auto column =
          std::ranges::find_if(columns_, [name](const std::string& each) { return boost::iequals(each, name); });
      if (column == columns_.end()) throw Damage(fmt::format(R"(the first line names no column "{}")", name));
      return JsonView{cells[static_cast<std::size_t>(column - columns_.begin())]};
    };
    TraceEntry entry{.input_tokens = std::max(to_count(cell("ContextTokens"), "ContextTokens", 0), 1U),
                     .output_tokens = to_count(cell("GeneratedTokens"), "GeneratedTokens", 0),
                     .timestamp_ms = unix_ms_of(cell("TIMESTAMP").json),
                     .lacks_ids = true};
    if (!entry.timestamp_ms) refuse("TIMESTAMP", "a date like 2024-05-10 00:00:00.009", cell("TIMESTAMP"));
    entry.blocks.push_back({.id = scramble(++lines_), .size = entry.input_tokens});
    return entry;
  }

  TraceEntry read_body(const JsonObject& line, std::string_view text) {
    const JsonObject inner(line["body"]);
    if (line["body"].is_set() && !inner) throw Damage(R"("body" must be a JSON object)");
    const JsonObject& body = inner ? inner : line;
    if (inner) text = line["body"].json;
    prompt::Api api = body["prompt"].is_set() ? prompt::Api::completions : prompt::Api::responses;
    if (body["messages"].is_set()) api = body["system"].is_set() ? prompt::Api::messages : prompt::Api::chat;
    const Fingerprint read = prompts_.read(api, text);
    // A gateway's log has such lines among the others.
    const bool is_embedding = line["url"].text().value_or("").ends_with("/embeddings");
    if (is_embedding || read.continues != 0 || (inner && read.blocks.empty())) return {.is_skipped = true};
    if (read.blocks.empty()) throw Damage(R"(no prompt: a request needs "messages", "prompt" or "input", not empty)");

    TraceEntry entry = read_schedule(line);
    if (!entry.delay_ms) entry.session.clear();  // some engines take a "session_id" of their own
    entry.input_tokens = std::max(read.size_bytes / nominal_bytes_per_token, 1U);
    entry.output_tokens = output_limit(body);
    std::uint32_t start_bytes = 0;
    for (const Block& block : read.blocks) {
      entry.blocks.push_back({.id = block.hash, .size = block.end_bytes - start_bytes});
      start_bytes = block.end_bytes;
    }
    return entry;
  }

  prompt::Reader prompts_;
  TraceFormat format_ = TraceFormat::unknown;
  TraceReading::Times times_;
  bool has_guessed_seconds_ = false;
  std::uint64_t lines_ = 0;
  std::vector<std::string> columns_;
  std::unordered_map<std::string, std::string> first_chats_;  // of each chat's conversation
};

TraceParser::TraceParser(TraceReading::Times times) : state_(std::make_unique<State>(times)) {}
TraceParser::~TraceParser() = default;

Result<TraceEntry> TraceParser::parse(std::string_view line) {
  try {
    return state_->read(line);
  } catch (const Damage& damage) {
    return Error{damage.what()};
  }
}

bool TraceParser::has_guessed_seconds() const { return state_->has_guessed_seconds(); }
TraceFormat TraceParser::format() const { return state_->format(); }

}  // namespace warmroute::sim
