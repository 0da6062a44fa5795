#include "sim/trace_formats.hpp"

#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "base/recording.hpp"
#include "prompt/block_builder.hpp"
#include "prompt/reader.hpp"
#include "sim/trace_lines.hpp"

namespace warmroute::sim {
namespace {

using simdjson::dom::element;
using simdjson::dom::object;

static_assert(TraceLines::padding_bytes >= std::max(prompt::padding_bytes, simdjson::SIMDJSON_PADDING));

constexpr std::uint32_t mooncake_block_tokens = 512;
constexpr double tokens_max = 100e6;
constexpr double milliseconds_max = 1e13;  // room for Unix time
constexpr std::uint32_t unstated_output_tokens = 256;

// What is wrong with a line. It never leaves this file.
class Damage : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::optional<element> member(object line, std::string_view key) {
  element value;
  if (line[key].get(value) != simdjson::SUCCESS || value.is_null()) return std::nullopt;
  return value;
}

element required(object line, std::string_view key) {
  if (const auto value = member(line, key)) return *value;
  throw Damage(fmt::format(R"("{}" is missing)", key));
}

[[noreturn]] void refuse(std::string_view key, std::string_view expected, element found) {
  throw Damage(fmt::format(R"("{}" must be {}, not {:.40})", key, expected, simdjson::minify(found)));
}

std::uint32_t to_count(element value, std::string_view key, double least) {
  double number = 0;
  if (value.get(number) != simdjson::SUCCESS || number < least || number > tokens_max || number != std::floor(number)) {
    refuse(key, fmt::format("a whole number from {:.0f} to {:.0f}", least, tokens_max), value);
  }
  return static_cast<std::uint32_t>(number);
}

std::optional<double> milliseconds(object line, std::string_view key) {
  const auto value = member(line, key);
  if (!value) return std::nullopt;
  double number = 0;
  if (value->get(number) != simdjson::SUCCESS || number < 0 || number > milliseconds_max) {
    refuse(key, "a number of milliseconds from 0 to 1e13", *value);
  }
  return number;
}

simdjson::dom::array list(object line, std::string_view key) {
  simdjson::dom::array values;
  if (required(line, key).get(values) != simdjson::SUCCESS) refuse(key, "a list", required(line, key));
  return values;
}

TraceEntry read_schedule(object line) {
  TraceEntry entry{.timestamp_ms = milliseconds(line, "timestamp"), .delay_ms = milliseconds(line, "delay")};
  if (const auto session = member(line, "session_id")) entry.session = simdjson::minify(*session);
  return entry;
}

TraceEntry read_hashes(object line) {
  TraceEntry entry = read_schedule(line);
  entry.input_tokens = to_count(required(line, "input_length"), "input_length", 1);
  entry.output_tokens = to_count(required(line, "output_length"), "output_length", 0);
  for (const element id : list(line, "hash_ids")) {
    if (id.is_uint64()) {
      entry.blocks.push_back({.id = id.get_uint64().value_unsafe()});
    } else if (id.is_int64()) {
      entry.blocks.push_back({.id = static_cast<std::uint64_t>(id.get_int64().value_unsafe())});
    } else if (id.is_double()) {  // 7.0, as data frames write it
      if (id.get_double().value_unsafe() > tokens_max)
        refuse("hash_ids", "written without a decimal point, which rounds long ids", id);
      entry.blocks.push_back({.id = to_count(id, "hash_ids", 0)});
    } else {
      refuse("hash_ids", "whole numbers", id);
    }
  }
  if (!entry.timestamp_ms && entry.session.empty()) {
    throw Damage(R"("timestamp" is missing; give one, or "session_id" and "delay" for a closed loop)");
  }
  return entry;
}

// `unique` stands for text that no other request has.
TraceEntry read_mooncake(object line, std::uint64_t unique) {
  TraceEntry entry = read_hashes(line);
  const std::size_t needed = (entry.input_tokens + mooncake_block_tokens - 1) / mooncake_block_tokens;
  const std::size_t given = entry.blocks.size();
  if (given != needed && given != entry.input_tokens / mooncake_block_tokens) {
    throw Damage(fmt::format(R"("hash_ids" has {} ids, but {} tokens need {}: one for each block of {})", given,
                             entry.input_tokens, needed, mooncake_block_tokens));
  }
  entry.blocks.resize(needed, {.id = unique});  // some traces give no id to a last, short block
  std::uint32_t left = entry.input_tokens;
  for (TraceBlock& block : entry.blocks) {
    block.size = std::min(left, mooncake_block_tokens);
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

TraceEntry read_recorded(object line) {
  if (member(line, recording_key)) throw Damage("a second recording starts here; keep each in a file of its own");
  if (const auto dropped = member(line, "dropped")) return {.dropped = to_count(*dropped, "dropped", 0)};
  TraceEntry entry = read_hashes(line);
  entry.estimated = member(line, "estimated").has_value();
  const auto sizes = list(line, "block_bytes");
  if (entry.blocks.empty() || sizes.size() != entry.blocks.size()) {
    throw Damage(R"("hash_ids" and "block_bytes" must be equally long, and not empty)");
  }
  auto block = entry.blocks.begin();
  for (const element size : sizes) {
    block->size = to_count(size, "block_bytes", 1);
    block->ends_message = ends_message(block->size);
    ++block;
  }
  return entry;
}

void check_version(object header) {
  const std::uint32_t version = to_count(required(header, recording_key), recording_key, 1);
  if (version <= recording_version) return;
  throw Damage(fmt::format("the recording has format version {}, and this warmroute reads up to {}; upgrade warmroute",
                           version, recording_version));
}

std::uint32_t output_limit(object body) {
  for (const std::string_view key : {"max_completion_tokens", "max_tokens"}) {
    // llama.cpp takes -1 for no limit.
    if (const auto limit = member(body, key); limit && simdjson::minify(*limit) != "-1")
      return to_count(*limit, key, 0);
  }
  return unstated_output_tokens;
}

TraceFormat format_of(object line) {
  if (member(line, recording_key)) return TraceFormat::recording;
  if (member(line, "block_bytes")) {
    throw Damage(fmt::format(R"(this recording lacks its first line; put {{"{}":{}}} before it)", recording_key,
                             recording_version));
  }
  if (member(line, "messages") || member(line, "prompt") || member(line, "body")) return TraceFormat::bodies;
  if (member(line, "hash_ids") || member(line, "input_length")) return TraceFormat::mooncake;
  throw Damage(R"(unknown format: expected "hash_ids" (a Mooncake trace), "messages", "prompt" or "body" )"
               "(request bodies), or the first line of a recording");
}

}  // namespace

class TraceParser::State {
 public:
  TraceEntry read(std::string_view text) {
    const object line = parse(text);
    if (format_ == TraceFormat::unknown) {
      format_ = format_of(line);
      if (format_ == TraceFormat::recording) {
        check_version(line);
        return {};
      }
    }
    if (format_ == TraceFormat::mooncake) return read_mooncake(line, scramble(++lines_));
    return format_ == TraceFormat::recording ? read_recorded(line) : read_body(line, text);
  }

  [[nodiscard]] TraceFormat format() const { return format_; }

 private:
  object parse(std::string_view text) {
    object line;
    const auto error = json_.parse(text.data(), text.size(), false).get(line);
    if (error == simdjson::SUCCESS) return line;
    if (error == simdjson::UTF8_ERROR) throw Damage("the text is not UTF-8; save the file as UTF-8");
    throw Damage(fmt::format("not a complete JSON object; each line must hold exactly one ({})",
                             simdjson::error_message(error)));
  }

  TraceEntry read_body(object line, std::string_view text) {
    object body = line;
    std::string unwrapped;
    if (const auto inner = member(line, "body")) {
      if (inner->get(body) != simdjson::SUCCESS) throw Damage(R"("body" must be a JSON object)");
      unwrapped = simdjson::minify(body).append(prompt::padding_bytes, ' ');
      text = std::string_view(unwrapped).substr(0, unwrapped.size() - prompt::padding_bytes);
    }
    const Fingerprint read =
        prompts_.read(member(body, "messages") ? prompt::Api::chat : prompt::Api::completions, text);
    if (read.blocks.empty()) throw Damage(R"(no prompt: a request needs "messages" or "prompt", not empty)");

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

  simdjson::dom::parser json_;
  prompt::Reader prompts_;
  TraceFormat format_ = TraceFormat::unknown;
  std::uint64_t lines_ = 0;
};

TraceParser::TraceParser() : state_(std::make_unique<State>()) {}
TraceParser::~TraceParser() = default;

Result<TraceEntry> TraceParser::parse(std::string_view line) {
  try {
    return state_->read(line);
  } catch (const Damage& damage) {
    return Error{damage.what()};
  }
}

TraceFormat TraceParser::format() const { return state_->format(); }

}  // namespace warmroute::sim
