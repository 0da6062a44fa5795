#include "wire/reply_reader.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

#include "wire/reply_scanner.hpp"
#include "wire/sse.hpp"

namespace warmroute::wire {

enum class ReplyCount : std::uint8_t {
  prompt,
  input,  // Responses counts cached tokens in it; Anthropic gives them apart, as the next two
  cache_read,
  cache_creation,
  cached,
  output,
  reused,  // this and the next two are llama.cpp's timings
  computed,
  predicted,
  prefill_microseconds,
};

namespace {

using Path = ReplyScanner::Path;
using Kind = ReplyScanner::Kind;
using Value = ReplyScanner::Value;

constexpr auto count_paths = std::to_array<std::pair<Path, ReplyCount>>({
    {{Key::usage, Key::prompt_tokens}, ReplyCount::prompt},
    {{Key::usage, Key::input_tokens}, ReplyCount::input},
    {{Key::usage, Key::cache_read}, ReplyCount::cache_read},
    {{Key::usage, Key::cache_creation}, ReplyCount::cache_creation},
    {{Key::usage, Key::details, Key::cached_tokens}, ReplyCount::cached},
    {{Key::usage, Key::output_tokens}, ReplyCount::output},
    {{Key::timings, Key::cache_n}, ReplyCount::reused},
    {{Key::timings, Key::prompt_n}, ReplyCount::computed},
    {{Key::timings, Key::predicted_n}, ReplyCount::predicted},
    {{Key::timings, Key::prompt_ms}, ReplyCount::prefill_microseconds},
    {{Key::meta_info, Key::prompt_tokens}, ReplyCount::prompt},
    {{Key::meta_info, Key::cached_tokens}, ReplyCount::cached},
    {{Key::meta_info, Key::output_tokens}, ReplyCount::output},
    {{Key::prompt_eval_count}, ReplyCount::prompt},
    {{Key::prompt_eval_cached_count}, ReplyCount::cached},
    {{Key::eval_count}, ReplyCount::output},
    {{Key::prompt_eval_duration}, ReplyCount::prefill_microseconds},
});

Path unwrapped(const Path& path) { return path[0] == Key::envelope ? Path{path[1], path[2], path[3]} : path; }

std::optional<ReplyCount> count_of(const Value& value) {
  if (value.kind != Kind::atom || value.path[0] == Key::choices) return std::nullopt;
  const Path path = unwrapped(value.path);
  for (const auto& [known, count] : count_paths) {
    if (std::bit_cast<std::uint32_t>(known) == std::bit_cast<std::uint32_t>(path)) return count;
  }
  return std::nullopt;
}

bool has_text(const Value& value) { return value.kind == Kind::string && !value.text.empty(); }

bool is_id(const Value& value) { return has_text(value) && unwrapped(value.path) == Path{Key::id}; }

Key last_key(const Path& path) { return *std::prev(std::ranges::find(path, Key::none)); }

bool is_token_id(const Value& value) { return last_key(value.path) == Key::token_ids && value.text != "null"; }

bool is_output(const Value& value) {
  const Path& path = value.path;
  if (value.kind == Kind::object) return path == Path{Key::choices, Key::delta, Key::call};
  if (value.kind == Kind::atom) return is_token_id(value);
  return has_text(value) && (path == Path{Key::choices, Key::delta, Key::output} ||  // chat
                             path == Path{Key::choices, Key::output} ||              // completions
                             path == Path{Key::delta} ||                             // Responses
                             path == Path{Key::delta, Key::output} ||                // Anthropic
                             path == Path{Key::output} ||                            // llama.cpp's and SGLang's own
                             path == Path{Key::envelope, Key::output});              // Ollama's
}

// Any other reason, such as a limit on the length or a call to a tool, shows that the model ran.
bool is_plain_stop(std::string_view reason) {
  return reason == "stop" || reason == "end_turn" || reason == "eos" || reason == "abort" || reason == "error";
}

bool is_content(const Value& value, Key key) {
  if (value.kind == Kind::object) return key == Key::call;
  if (value.kind == Kind::atom) return key == Key::token_ids && is_token_id(value);
  return has_text(value) &&
         (key == Key::output || key == Key::delta || (key == Key::finish && !is_plain_stop(value.text)));
}

// The events of Anthropic's and the Responses API that only frame what is generated.
bool is_framing_type(std::string_view type) {
  constexpr auto starts = std::to_array<std::string_view>(
      {"message_", "content_block_", "ping", "response.created", "response.in_progress", "response.output_item.",
       "response.content_part.", "response.reasoning_part.", "response.output_text.", "response.completed"});
  return std::ranges::any_of(starts, [type](std::string_view start) { return type.starts_with(start); });
}

bool is_error(const Value& value) {
  if (value.path == Path{Key::type}) return value.text == "error";
  return unwrapped(value.path) == Path{Key::error} && (value.kind == Kind::object || has_text(value));
}

template <class Number>
std::optional<double> parse_all(std::string_view text) {
  Number number = 0;
  const auto [after, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc{} && after == text.data() + text.size() ? std::optional<double>(number) : std::nullopt;
}

// Nearly all are whole, which is far quicker to read.
std::optional<double> number_in(std::string_view text) {
  const auto whole = parse_all<std::uint32_t>(text);
  return whole ? whole : parse_all<double>(text);
}

std::optional<std::uint32_t> total(std::uint64_t sum) {
  if (sum > std::numeric_limits<std::uint32_t>::max()) return std::nullopt;
  return static_cast<std::uint32_t>(sum);
}

}  // namespace

ReplyReader::ReplyReader(const StreamEnd& end) : end_(&end) {}
ReplyReader::ReplyReader(ReplyReader&&) noexcept = default;
ReplyReader& ReplyReader::operator=(ReplyReader&&) noexcept = default;
ReplyReader::~ReplyReader() = default;

// False for nearly every event after the first token, `"usage":null` or not.
bool ReplyReader::may_tell_more(std::string_view events) const {
  return std::ranges::any_of(std::array<std::string_view, 4>{"_tokens\"", "\"timings\"", "error", end_->word},
                             [events](std::string_view word) { return contains(events, word); });
}

// Inside a string the quote would be escaped, so generated text cannot match.
void ReplyReader::read_finish_reasons(std::string_view events) {
  constexpr std::string_view key = "finish_reason\":";
  for (auto at = events.find(key); at != std::string_view::npos; at = events.find(key, at)) {
    at += key.size();
    auto value = events.substr(at);
    if (value.starts_with(' ')) value.remove_prefix(1);
    saw_finish_ = saw_finish_ || (value.starts_with('"') && !value.starts_with(R"("")"));
  }
}

void ReplyReader::read_events(std::string_view complete_events) {
  read_finish_reasons(complete_events);
  if (is_flowing() && !may_tell_more(complete_events)) {
    output_events_ += count_data_lines(complete_events);
    return;
  }
  // Older llama.cpp sends a failure in a field of its own, in place of "data".
  if (complete_events.starts_with("error:") || contains(complete_events, "\nerror:")) saw_error_ = true;
  for (EventData events(complete_events); const auto data = events.next();) {
    if (!is_flowing() || may_tell_more(*data)) {
      read_event(*data);
    } else {
      ++output_events_;
    }
  }
}

void ReplyReader::read_lines(std::string_view complete_lines) {
  while (!complete_lines.empty()) {
    const std::string_view line = complete_lines.substr(0, complete_lines.find('\n'));
    complete_lines.remove_prefix(std::min(line.size() + 1, complete_lines.size()));
    if (line.find('{') == std::string_view::npos) continue;
    if (!is_flowing() || may_tell_more(line)) {
      read_event(line);
    } else {
      ++output_events_;
    }
  }
}

// What one event, or one piece of a body, has had.
struct ReplyReader::Shape {
  bool choices = false;
  bool framing = false;
  bool finish = false;
  bool own_api = false;  // of an engine
  bool own_output = false;
  bool later_answer = false;
};

// What only the engines' own APIs have. Elsewhere these keys may mean anything.
void ReplyReader::note_shape_of_own_api(const Value& value, Shape& shape) {
  const Path& path = value.path;
  if (path == Path{Key::index}) shape.later_answer = value.text != "0";
  if (path[0] == Key::meta_info) shape.own_api = saw_known_type_ = true;
  if (path == Path{Key::meta_info, Key::finish, Key::type}) {
    shape.finish = saw_finish_ = true;
    saw_content_ = saw_content_ || !is_plain_stop(value.text);
  }
  if (!end_->is_flag) return;
  if (path == Path{Key::done} && value.kind == Kind::atom) {
    shape.own_api = saw_known_type_ = true;
    if (value.text == "true" && !body_scanner_) shape.finish = saw_end_ = true;
  }
  // Ollama's "response" is the text itself.
  if (end_->in_lines && path == Path{Key::envelope} && has_text(value)) shape.own_output = saw_content_ = true;
}

void ReplyReader::read_value(const Value& value, Shape& shape) {
  const Key key = last_key(value.path);
  if (value.path[0] != Key::choices) note_shape_of_own_api(value, shape);
  switch (key) {
    case Key::id:
      if (id_ == 0 && is_id(value)) id_ = hash_bytes(value.text);
      return;
    case Key::choices: shape.choices = saw_choices_ = true; return;
    case Key::role: shape.framing = true; return;
    case Key::code:
      if (const auto code = number_in(value.text); code >= 400 && code < 600) {
        error_code_ = static_cast<std::uint16_t>(*code);
      }
      return;
    case Key::type:
      if (error_code_ == 0 && value.text == "invalid_request_error") error_code_ = 400;
      [[fallthrough]];
    case Key::error: saw_error_ = saw_error_ || is_error(value); return;
    case Key::finish:
      shape.finish = shape.finish || has_text(value);
      finished_in_error_ = finished_in_error_ || (has_text(value) && value.text == "error");
      break;
    default: read_count(value);
  }
  saw_content_ = saw_content_ || is_content(value, key);
}

void ReplyReader::read_event(std::string_view data) {
  constexpr std::uint8_t bare_events_max = 4;  // more are likely to be audio, or the like
  if (data.starts_with("[DONE]")) {
    saw_end_ = saw_end_ || end_->types.empty();
    return;
  }
  saw_data_ = true;
  Shape shape;
  bool has_output = false;
  for (ReplyScanner scanner; const auto value = scanner.next(data);) {
    read_value(*value, shape);
    has_output = has_output || is_output(*value);
    if (value->path != Path{Key::type}) continue;
    saw_end_ = saw_end_ || std::ranges::count(end_->types, value->text) > 0;
    shape.framing = shape.framing || is_framing_type(value->text);
    saw_known_type_ = saw_known_type_ || is_framing_type(value->text) || value->text.starts_with("response.");
  }
  if (has_output || shape.own_output || shape.finish) ++output_events_;
  streams_batch_ = streams_batch_ || (shape.own_api && shape.later_answer);
  if (saw_content_ || saw_error_ || shape.framing || shape.finish) return;
  saw_content_ = (!shape.choices && !shape.own_api) || ++bare_events_ > bare_events_max;
}

void ReplyReader::read_body(std::string_view piece) {
  if (!body_scanner_) body_scanner_ = std::make_unique<ReplyScanner>();
  saw_data_ = saw_data_ || piece.find_first_not_of("{}[] \t\r\n") != std::string_view::npos;
  for (Shape shape; const auto value = body_scanner_->next(piece);) read_value(*value, shape);
}

bool has_no_results(std::string_view body) {
  constexpr std::array empty_lists{R"("data":[])", R"("data": [])", R"("results":[])", R"("results": [])"};
  return std::ranges::any_of(empty_lists, [body](std::string_view list) { return contains(body, list); });
}

// Engines put the status that they would have sent into an error's code.
unsigned ReplyReader::error_status() const {
  if (!saw_error_ && !finished_in_error_) return 0;
  return error_code_ != 0 ? error_code_ : 500;
}

bool ReplyReader::generated_nothing() const {
  if (saw_content_) return false;
  const auto tokens = usage().output_tokens;
  return tokens ? *tokens <= 1 : saw_choices_;  // the token that ends a reply is counted
}

void ReplyReader::read_count(const Value& value) {
  static_assert(static_cast<std::size_t>(ReplyCount::prefill_microseconds) + 1 == count_kinds);
  const auto count = count_of(value);
  const auto parsed = count ? number_in(value.text) : std::nullopt;
  if (!parsed || *parsed < 0) return;
  double number = *parsed;
  const Key root = value.path[0];
  if (count == ReplyCount::prefill_microseconds)
    number = std::round(root == Key::timings ? number * 1000 : number / 1000);
  // These two answer a batch with a list of replies.
  if (body_scanner_ && (root == Key::meta_info || root == Key::timings)) number += get(*count).value_or(0);
  if (std::isnan(number) || number > std::numeric_limits<std::uint32_t>::max()) return;
  const auto index = static_cast<unsigned>(*count);
  counts_.at(index) = static_cast<std::uint32_t>(number);
  known_counts_ |= 1U << index;
}

std::optional<std::uint32_t> ReplyReader::get(ReplyCount count) const {
  const auto index = static_cast<unsigned>(count);
  if ((known_counts_ & (1U << index)) == 0) return std::nullopt;
  return counts_.at(index);
}

Usage ReplyReader::usage() const {
  using enum ReplyCount;
  const auto or_zero = [this](ReplyCount count) -> std::uint64_t { return get(count).value_or(0); };
  if (streams_batch_) return {.output_events = output_events_};
  Usage usage;
  if (get(prompt)) {
    usage.prompt_tokens = get(prompt);
  } else if (get(input)) {
    usage.prompt_tokens = total(or_zero(input) + or_zero(cache_read) + or_zero(cache_creation));
  } else if (get(reused) && get(computed)) {
    usage.prompt_tokens = total(or_zero(reused) + or_zero(computed));
  }
  for (const ReplyCount source : {cached, cache_read, reused}) {
    if (!usage.cached_tokens) usage.cached_tokens = get(source);
  }
  usage.output_tokens = get(output) ? get(output) : get(predicted);
  if (!usage.output_tokens) usage.output_events = output_events_;
  if (const auto time = get(prefill_microseconds)) usage.prefill_time = std::chrono::microseconds(*time);
  return usage;
}

}  // namespace warmroute::wire
