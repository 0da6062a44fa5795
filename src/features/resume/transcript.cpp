#include "features/resume/transcript.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "prompt/escapes.hpp"
#include "wire/json_view.hpp"
#include "wire/sse.hpp"

namespace warmroute::features {
namespace {

// Inside a string the quotes would be escaped, so generated text cannot match.
constexpr std::string_view output_ids_key = R"("token_ids":)";
constexpr std::string_view prompt_ids_key = R"("prompt_token_ids":)";
// More, and the engine's parser has lost its place.
constexpr std::uint32_t textless_tokens_max = 8;
constexpr std::uint32_t context_tokens = 4;
constexpr std::size_t error_bytes_max = 1024;

// With its brackets. Empty if there is none.
std::string_view list_after(std::string_view key, std::string_view data) {
  const std::size_t at = data.rfind(key);
  if (at == std::string_view::npos) return {};
  const std::string_view rest = data.substr(std::min(data.find_first_not_of(' ', at + key.size()), data.size()));
  return rest.starts_with('[') ? rest.substr(0, rest.find(']') + 1) : std::string_view();
}

void append_ids(std::string& ids, std::string_view list) {
  if (list.size() <= 2) return;
  if (!ids.empty()) ids += ',';
  std::ranges::copy_if(list.substr(1, list.size() - 2), std::back_inserter(ids), [](char c) { return c != ' '; });
}

std::uint32_t count_ids(std::string_view ids) {
  return ids.empty() ? 0 : static_cast<std::uint32_t>(std::ranges::count(ids, ',')) + 1;
}

// Unasked, vLLM has null there.
void append_without_ids(std::string& out, std::string_view event) {
  const std::size_t start = out.size();
  out += event;
  for (const std::string_view key : {output_ids_key, prompt_ids_key}) {
    const std::string_view list = list_after(key, std::string_view(out).substr(start));
    if (!list.empty()) out.replace(static_cast<std::size_t>(list.data() - out.data()), list.size(), "null");
  }
}

std::string opening_of(std::string_view data) {
  const wire::JsonObject event(data);
  Json opening = Json::object();
  for (const char* key : {"id", "created"}) {
    if (event[key].is_set()) opening[key] = parse_json(event[key].json);
  }
  return opening.dump();
}

void add_to(Json& counts, const char* key, std::int64_t change, std::int64_t most = INT64_MAX) {
  const auto count = json_as<std::uint32_t>(json_at(counts, key));
  if (count) counts[key] = std::clamp<std::int64_t>(*count + change, 0, most);
}

// The replica has counted the reply's earlier tokens as prompt.
void amend_usage(Json& usage, std::int64_t given_tokens, std::int64_t reasoning_tokens) {
  add_to(usage, "prompt_tokens", -given_tokens);
  add_to(usage, "completion_tokens", given_tokens);
  if (json_at(usage, "completion_tokens_details").is_object())
    add_to(usage["completion_tokens_details"], "reasoning_tokens", reasoning_tokens);
  if (!json_at(usage, "prompt_tokens_details").is_object()) return;
  const std::int64_t prompt_tokens = json_as<std::uint32_t>(json_at(usage, "prompt_tokens")).value_or(0);
  Json& details = usage["prompt_tokens_details"];
  add_to(details, "cached_tokens", 0, prompt_tokens);
  add_to(details, "created_cache_tokens", 0,
         prompt_tokens - json_as<std::uint32_t>(json_at(details, "cached_tokens")).value_or(0));
}

}  // namespace

std::string_view Transcript::pass(std::string_view events, bool last) {
  passed_.clear();
  while (!events.empty() && !has_stopped_) take(wire::take_event(events));
  // Not every engine sends a closing event.
  if (!has_stopped_ && (last || !can_resume_)) passed_ += std::exchange(ending_, {});
  return passed_;
}

void Transcript::begin_next() {
  is_later_stream_ = has_begun_;
  has_stopped_ = false;
  is_joined_ = has_own_text_ = !has_begun_;
  ending_.clear();
  textless_ids_.clear();
  given_tokens_ = output_tokens_;
  given_reasoning_tokens_ = reasoning_tokens_;
  compared_bytes_ = 0;
  if (method_ == ResumeMethod::replay) channel_ = {};
}

void Transcript::give_up() {
  can_resume_ = false;
  if (!is_joined_ || compared_bytes_ < said_.size()) return;  // this stream has yet to be compared with them
  std::string().swap(ids_);
  std::string().swap(said_);
  compared_bytes_ = 0;
}

void Transcript::break_off() {
  can_resume_ = false;
  has_stopped_ = true;
}

void Transcript::take(std::string_view event) {
  const std::string_view data = wire::data_in_place(event);
  if (data.empty()) {
    if (wire::contains(event, "data:")) give_up();
    passed_ += event;
    return;
  }
  const Piece piece = read_piece(api_, data);
  if (piece.is_error) return take_error(event, data);
  std::size_t known_bytes = 0;
  const bool follows = method_ == ResumeMethod::ids ? follows_ids(piece, data) : follows_text(piece, known_bytes);
  if (!follows) return break_off();
  const bool is_known =
      (piece.opens && is_later_stream_) || (known_bytes > 0 && known_bytes >= piece.text.size() && !piece.finishes);
  if (!std::exchange(has_begun_, true)) opening_ = opening_of(data);
  if (method_ == ResumeMethod::ids && can_resume_) note_ids(piece, data);
  if (piece.is_opaque || piece.ends) give_up();
  has_text_ = has_text_ || !piece.text.empty();
  // vLLM sends an event that has only ids only because we have asked for them.
  if (is_known || (piece.is_empty && method_ == ResumeMethod::ids && !wire::contains(data, R"("usage":{)"))) return;

  std::string own;
  if (is_later_stream_ && !piece.ends) event = own = wire::with_data(event, data, amended(data, piece, known_bytes));
  std::string& out = piece.finishes || !ending_.empty() ? ending_ : passed_;
  if (method_ == ResumeMethod::ids) {
    append_without_ids(out, event);
  } else {
    out += event;
  }
}

void Transcript::take_error(std::string_view event, std::string_view data) {
  if ((has_text_ || is_later_stream_) && can_resume_) {
    error_ = data.substr(0, error_bytes_max);
    return stop();
  }
  give_up();
  append_without_ids(passed_ += std::exchange(ending_, {}), event);
}

// An engine that has ignored the ids would begin the reply again.
bool Transcript::follows_ids(const Piece& piece, std::string_view data) {
  if (!std::exchange(is_joined_, true)) {
    std::string ids;
    append_ids(ids, list_after(prompt_ids_key, data));
    if (ids != ids_) return false;
  }
  if (has_own_text_) return true;
  const std::uint32_t textless_tokens = count_ids(textless_ids_);
  if (piece.text.empty()) return textless_tokens <= textless_tokens_max;
  has_own_text_ = true;
  // Only a token that has no text ends the reasoning.
  return channel_.empty() || piece.channel == channel_ || (textless_tokens > 0 && piece.channel == "content");
}

void Transcript::note_ids(const Piece& piece, std::string_view data) {
  if (ids_.empty()) append_ids(ids_, list_after(prompt_ids_key, data));
  const std::string_view list = list_after(output_ids_key, data);
  if (ids_.empty() || (!piece.text.empty() && list.size() <= 2)) return give_up();
  if (piece.finishes || !ending_.empty()) return;
  append_ids(textless_ids_, list);
  if (piece.text.empty()) return;
  const std::uint32_t tokens = count_ids(textless_ids_);
  ids_.append(",").append(textless_ids_);
  textless_ids_.clear();
  output_tokens_ += tokens;
  last_tokens_ = count_ids(list);
  last_text_ = piece.text;
  channel_ = piece.channel;
  if (!channel_.starts_with("reasoning")) return;
  has_reasoned_ = true;
  reasoning_tokens_ += tokens;
}

std::string Transcript::last_ids_json() const {
  std::size_t start = ids_.size();
  for (std::uint32_t left = last_tokens_ + context_tokens; left > 0 && start != std::string::npos; --left)
    start = ids_.rfind(',', start - 1);
  return '[' + ids_.substr(start + 1) + ']';
}

// `known_bytes` is how much of its text the client has, or 1 for a frame that it has.
bool Transcript::follows_text(const Piece& piece, std::size_t& known_bytes) {
  std::string said;
  if (!piece.frame.empty()) said.append("\1").append(piece.frame).append("\1");
  if (!piece.channel.empty() && std::exchange(channel_, piece.channel) != piece.channel)
    said.append("\2").append(piece.channel).append("\2");
  const std::size_t mark_bytes = said.size();
  said += piece.text;
  const std::size_t common = std::min(said.size(), said_.size() - compared_bytes_);
  if (said_.compare(compared_bytes_, common, said, 0, common) != 0) return false;
  compared_bytes_ += common;
  if (common > 0) known_bytes = piece.text.empty() ? 1 : common - std::min(common, mark_bytes);
  if (compared_bytes_ < said_.size()) return !piece.finishes && !piece.ends && !piece.is_opaque;
  if (can_resume_ && !piece.finishes && ending_.empty()) compared_bytes_ = said_.append(said, common).size();
  return true;
}

std::string Transcript::amended(std::string_view data, const Piece& piece, std::size_t known_bytes) const {
  Json event = parse_json(data);
  if (!event.is_object()) return std::string(data);
  if (api_ != prompt::Api::messages) event.update(parse_json(opening_));
  if (known_bytes > 0 && !piece.text.empty()) {
    const std::string_view choice = api_ == prompt::Api::messages ? "" : "/choices/0";
    const Json::json_pointer text(
        std::string(choice).append(api_ == prompt::Api::completions ? "/" : "/delta/").append(piece.channel));
    if (event.contains(text)) event[text] = prompt::unescaped(piece.text.substr(known_bytes));
  }
  if (method_ == ResumeMethod::ids && json_at(event, "usage").is_object())
    amend_usage(event["usage"], given_tokens_, given_reasoning_tokens_);
  return event.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace warmroute::features
