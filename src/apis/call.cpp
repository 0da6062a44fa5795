#include "apis/call.hpp"

#include <algorithm>

#include "apis/apis.hpp"
#include "apis/fields.hpp"
#include "apis/model_routes.hpp"
#include "apis/problems.hpp"
#include "prompt/escapes.hpp"
#include "prompt/json_tree.hpp"
#include "wire/sse.hpp"

namespace warmroute::apis {
namespace {

// Without a readable prompt a body's size says little of the work: JSON is likely to be text, and the rest a file.
std::uint32_t charged_bytes_max(std::string_view body) {
  const auto start = body.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && body[start] == '{' ? 64U << 10U : 1U << 10U;
}

// Python's servers read UTF-16 and UTF-32 too.
bool may_hide_a_model(std::string_view body) {
  if (prompt::JsonTree().parse(body, {})) return false;
  return body.substr(0, 4).find('\0') != std::string_view::npos || wire::contains(body, "model");
}

// Older clients of Ollama call the model "name" there.
std::string model_to_show(std::string_view body) {
  constexpr std::array<std::string_view, 1> wanted{"name"};
  prompt::JsonTree tree;
  if (!tree.parse(body, wanted) || tree["name"].kind != prompt::Kind::string) return {};
  return prompt::unescaped(tree["name"].text.substr(0, prompt::model_bytes_max));
}

}  // namespace

bool looks_like_json(std::string_view body) {
  using namespace std::string_view_literals;
  const auto start = body.find_first_not_of(" \t\r\n\xEF\xBB\xBF\xFE\xFF\0"sv);
  return start != std::string_view::npos && body[start] == '{';
}

ErrorReply openai_error_reply(const wire::Problem& problem, std::string_view /*request_id*/) {
  return {.status = problem.status, .body = wire::openai_error_body(problem)};
}

void ReplyEditor::append_fields(std::string& lines, const net::Head& reply) const { append_reply_fields(lines, reply); }

std::optional<Result<std::string, wire::Problem>> Call::answer() const {
  if (refusal_ != nullptr) return *refusal_;
  return answer_about_models(context_.request, context_.snapshot.directory, context_.caller);
}

Fingerprint Call::fingerprint(prompt::Reader& reader, std::string_view body) {
  const std::string_view session = session_of(context_.request, context_.snapshot.settings->session_header);
  Fingerprint prompt = reader.read(route_.api, body, session, *context_.snapshot.directory.traits(), route_.format);
  if (prompt.blocks.empty() && !prompt.sized) prompt.size_bytes = std::min(prompt.size_bytes, charged_bytes_max(body));
  if (prompt.model.empty() && bare_path(request()) == "/api/show") prompt.model = model_to_show(body);
  note_body(prompt, body);
  return prompt;
}

void Call::note_body(const Fingerprint& prompt, std::string_view body) {
  if (body.empty()) {
    body_ = Body::none;
  } else if (prompt.model.empty() && may_hide_a_model(body)) {
    body_ = Body::unreadable;
  } else {
    body_ = looks_like_json(body) ? Body::object : Body::other;
  }
}

bool Call::is_about_a_model() const {
  if (route_.api != prompt::Api::other) return true;
  return body_ != Body::none && route_.name != stored_route.name && bare_path(request()) != "/ping";
}

Call::Chosen Call::choose_pool(Fingerprint& prompt, Pools except) {
  auto pinned = pin(prompt, except);
  const bool needs_no_model = pinned && (!*pinned || !route_.generates());
  const ClosedPools& closed = context_.caller.closed;
  const auto choose_except = [&](Pools passed) {
    return pinned ? PoolChoice(closed.refusal) : pool_for(prompt, passed);
  };
  return {closed.avoid(pinned ? std::move(*pinned) : pool_for(prompt, except), except, choose_except), needs_no_model};
}

PoolChoice Call::pool_for(const Fingerprint& prompt, Pools except) {
  const runtime::Directory& directory = context_.snapshot.directory;
  const bool needs_no_model = prompt.model.empty() && !is_about_a_model() && except.empty();
  pool::Pool* pool =
      needs_no_model ? context_.caller.closed.any_open(directory) : directory.pool_for(prompt.model, except);
  const bool unreadable = body_ == Body::unreadable && !needs_no_model;
  if (unreadable && (pool == nullptr || !directory.takes_every_name(*pool))) return unreadable_model();
  if (pool == nullptr) return unknown_model(prompt.model, directory);
  return pool;
}

Hash Call::head_hash(prompt::Reader& reader, std::string_view body, std::uint32_t length) {
  return route_.generates() ? reader.head_hash(route_.api, body, length, route_.format) : 0;
}

}  // namespace warmroute::apis
