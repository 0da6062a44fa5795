#include "proxy/call.hpp"

#include <algorithm>

#include "prompt/escapes.hpp"
#include "prompt/json_tree.hpp"
#include "proxy/apis/apis.hpp"
#include "proxy/fields.hpp"
#include "proxy/model_routes.hpp"
#include "proxy/problems.hpp"
#include "proxy/tenants/models.hpp"
#include "proxy/tenants/screen.hpp"
#include "proxy/tenants/separation.hpp"
#include "wire/sse.hpp"

namespace warmroute::proxy {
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

wire::Problem unreadable_model() {
  return {400, "ambiguous_body",
          "The gateway cannot tell which model this request is for. Send one JSON object in UTF-8, or a multipart "
          "form, with one \"model\"."};
}

std::optional<Result<std::string, wire::Problem>> Call::answer() {
  return answer_about_models(request(), context_.snapshot.directory, context_.tenant, context_.closed);
}

Fingerprint Call::fingerprint(prompt::Reader& reader, std::string_view body) {
  const std::string_view session = session_of(context_.request, context_.snapshot.settings->session_header);
  Fingerprint prompt = reader.read(route_.api, body, session, *context_.snapshot.directory.traits());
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

Call::PoolChoice Call::choose_pool(Fingerprint& prompt, Pools except) {
  if (context_.tenant == nullptr) return allowed_pool(prompt, except);
  const Work work = work_of(*this, prompt.model);
  std::vector<const runtime::Pool*> passed(except.begin(), except.end());
  std::optional<wire::Problem> refusal;
  for (;;) {
    auto choice = allowed_pool(prompt, passed);
    if (!choice) return refusal.value_or(choice.error());
    if (separation_in(**choice, work, context_.snapshot, prompt.pinned_to).possible) return choice;
    if (!refusal) refusal = cannot_separate(**choice, work, context_.snapshot);
    if (std::ranges::count(passed, *choice) > 0) return *refusal;
    passed.push_back(*choice);
  }
}

Call::PoolChoice Call::allowed_pool(Fingerprint& prompt, Pools except) {
  auto pinned = pin(prompt, except);
  // A call that only names what its tenant has stored needs no model.
  const bool unchecked = !is_limited(context_.tenant) || (pinned && (!*pinned || !route_.generates()));
  auto choice = pinned ? std::move(*pinned) : pool_for(prompt, except);
  choice = context_.closed.avoid(std::move(choice), except, [&](Pools passed) {
    return pinned ? PoolChoice(context_.closed.refusal) : pool_for(prompt, passed);
  });
  if (unchecked) return choice;
  // SGLang's own route has no model, so a name in the body does not keep the request from the base model.
  if (route_.api == prompt::Api::generate) {
    choice = within_limits(std::move(choice), "", *context_.tenant, context_.snapshot.directory);
  }
  return within_limits(std::move(choice), prompt.model, *context_.tenant, context_.snapshot.directory);
}

Call::PoolChoice Call::pool_for(const Fingerprint& prompt, Pools except) {
  const runtime::Directory& directory = context_.snapshot.directory;
  const bool needs_no_model = prompt.model.empty() && !is_about_a_model() && except.empty();
  runtime::Pool* pool = needs_no_model ? context_.closed.any_open(directory) : directory.pool_for(prompt.model, except);
  const bool unreadable = body_ == Body::unreadable && !needs_no_model;
  if (unreadable && (pool == nullptr || !directory.takes_every_name(*pool))) return unreadable_model();
  if (pool == nullptr) return unknown_model(prompt.model, directory);
  return pool;
}

Hash Call::head_hash(prompt::Reader& reader, std::string_view body, std::uint32_t length) {
  return route_.generates() ? reader.head_hash(route_.api, body, length) : 0;
}

std::string_view Call::target(const runtime::Backend& backend) const {
  if (backend.is_container && route_.api != prompt::Api::other && !route_.is_native) return "/invocations";
  return request().target;
}

void Call::append_fields(std::string& lines, const net::Head& reply) const { append_reply_fields(lines, reply); }

ErrorReply Call::error_reply(const wire::Problem& problem, std::string_view /*request_id*/) const {
  return {.status = problem.status, .body = wire::openai_error_body(problem)};
}

std::string Call::error_event(const wire::Problem& problem) const { return wire::openai_error_event(problem); }

const config::Pool* Call::settings_of(const runtime::Pool& pool) const {
  const auto& pools = context_.snapshot.settings->pools;
  const auto found = std::ranges::find(pools, pool.name(), &config::Pool::name);
  return found == pools.end() ? nullptr : &*found;
}

}  // namespace warmroute::proxy
