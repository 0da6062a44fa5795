#include "proxy/call.hpp"

#include <algorithm>

#include "proxy/fields.hpp"
#include "proxy/model_routes.hpp"
#include "proxy/problems.hpp"
#include "proxy/tenants/models.hpp"

namespace warmroute::proxy {
namespace {

// Without a readable prompt a body's size says little of the work: JSON is likely to be text, and the rest a file.
std::uint32_t charged_bytes_max(std::string_view body) {
  const auto start = body.find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && body[start] == '{' ? 64U << 10U : 1U << 10U;
}

}  // namespace

std::optional<Result<std::string, wire::Problem>> Call::answer() {
  return answer_about_models(request(), context_.snapshot.directory, context_.tenant);
}

Fingerprint Call::fingerprint(prompt::Reader& reader, std::string_view body) {
  Fingerprint prompt =
      reader.read(route_.api, body, session_of(context_.request, context_.snapshot.settings->session_header));
  if (prompt.blocks.empty() && !prompt.sized) prompt.size_bytes = std::min(prompt.size_bytes, charged_bytes_max(body));
  return prompt;
}

Call::PoolChoice Call::choose_pool(Fingerprint& prompt, Pools except) {
  auto pinned = pin(prompt, except);
  // A call that only names what its tenant has stored needs no model.
  const bool unchecked = !is_limited(context_.tenant) || (pinned && (!*pinned || !route_.generates()));
  auto choice = pinned ? std::move(*pinned) : pool_for(prompt, except);
  if (unchecked) return choice;
  return within_limits(std::move(choice), prompt.model, *context_.tenant, context_.snapshot.directory);
}

Call::PoolChoice Call::pool_for(const Fingerprint& prompt, Pools except) {
  const runtime::Directory& directory = context_.snapshot.directory;
  const bool needs_no_model = prompt.model.empty() && prompt.blocks.empty() && except.empty();
  runtime::Pool* pool = needs_no_model ? directory.any_pool() : directory.pool_for(prompt.model, except);
  if (pool == nullptr) return unknown_model(prompt.model, directory);
  return pool;
}

Hash Call::head_hash(prompt::Reader& reader, std::string_view body, std::uint32_t length) {
  return route_.generates() ? reader.head_hash(route_.api, body, length) : 0;
}

std::string_view Call::target(const runtime::Backend& backend) const {
  if (backend.is_container && route_.api != prompt::Api::other) return "/invocations";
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
