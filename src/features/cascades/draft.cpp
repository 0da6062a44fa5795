#include "features/cascades/draft.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "prompt/format.hpp"
#include "prompt/splice.hpp"

namespace warmroute::features {
namespace {

constexpr double impossible_logprob = -9999;  // OpenAI's and vLLM's figure; JSON has no infinity

bool is_unset(std::string_view json) { return json.empty() || json == "null" || json == "false"; }

}  // namespace

bool ask_for_logprobs(prompt::Api api, prompt::EditedBody& body) {
  std::array<std::string_view, 1> asked;
  if (!prompt::JsonTree().locate(body.text(), prompt::keys("logprobs"), asked) || !is_unset(asked[0])) return false;
  // One alternative is the least that works: llama.cpp gives 20 unless told, and for 0 not even the chosen token.
  body.set_member("logprobs", api == prompt::Api::chat ? "true" : "1");
  if (api == prompt::Api::chat) body.set_member("top_logprobs", "1");
  return true;
}

Draft::Draft(std::string_view reply, bool events) : reply_(reply) {
  if (events) {
    read_events();
  } else {
    read_object(reply);
  }
}

void Draft::read_events() {
  constexpr std::string_view data = "data:";
  for (std::string_view rest = reply_; !rest.empty() && !failed_;) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.starts_with("error:")) failed_ = true;
    if (line.starts_with(data) && !line.ends_with("[DONE]")) read_object(line.substr(data.size()));
  }
}

void Draft::read_object(std::string_view object) {
  std::array<std::string_view, 3> found;
  const bool readable = tree_.locate(object, prompt::keys("choices", "error", "object"), found);
  auto [choices, error, kind] = found;
  if (!readable || !is_unset(error) || kind == R"("error")") failed_ = true;
  prompt::JsonTree().visit_items(choices, [this](std::string_view choice) {
    if (!failed_ && choice.starts_with('{')) read_choice(choice);
  });
}

void Draft::read_choice(std::string_view choice) {
  std::array<std::string_view, 2> found;
  const bool readable = tree_.locate(choice, prompt::keys("logprobs", "finish_reason"), found);
  const auto [logprobs, finish_reason] = found;
  if (!readable || finish_reason == R"("abort")" || finish_reason == R"("error")") failed_ = true;
  if (failed_ || is_unset(logprobs)) return;
  logprobs_.push_back(logprobs);
  failed_ = !tree_.parse(logprobs, prompt::keys("content", "token_logprobs"));
  for (const prompt::Node& token : tree_["content"]) add(token["logprob"]);

  // Completions have a bare list of numbers. Its nulls are for tokens that were echoed and never drawn.
  std::array<std::string_view, 1> list;
  if (!tree_.locate(logprobs, prompt::keys("token_logprobs"), list)) failed_ = true;
  tree_.visit_items(list[0], [this](std::string_view item) {
    if (!is_unset(item)) add({.text = item, .kind = prompt::Kind::atom});
  });
}

void Draft::add(const prompt::Node& logprob) {
  double value = impossible_logprob;
  if (logprob.kind == prompt::Kind::atom) std::from_chars(logprob.text.begin(), logprob.text.end(), value);
  sum_ += std::isfinite(value) ? std::clamp(value, impossible_logprob, 0.0) : impossible_logprob;
  ++tokens_;
}

std::optional<double> Draft::mean_logprob() const {
  return tokens_ > 0 && !failed_ ? std::optional(sum_ / static_cast<double>(tokens_)) : std::nullopt;
}

std::string Draft::without_logprobs() const {
  std::string rest;
  const char* from = reply_.data();
  for (const std::string_view logprobs : logprobs_) {
    rest.append(from, logprobs.data()).append("null");
    from = logprobs.data() + logprobs.size();
  }
  return rest.append(from, reply_.data() + reply_.size());
}

}  // namespace warmroute::features
