#include "apis/fields.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace warmroute::apis {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view rank_field = "X-data-parallel-rank";

// These describe one connection, or its framing, and are not passed on.
constexpr std::array hop_fields{"connection"sv,
                                "content-length"sv,
                                "keep-alive"sv,
                                "proxy-authenticate"sv,
                                "proxy-connection"sv,
                                "proxy-authorization"sv,
                                "te"sv,
                                "trailer"sv,
                                "transfer-encoding"sv,
                                "upgrade"sv};

constexpr net::NameSizes sizes_of(std::span<const std::string_view> names) {
  net::NameSizes sizes;
  for (const std::string_view name : names) sizes.add(name);
  return sizes;
}

constexpr net::NameSizes hop_sizes = sizes_of(hop_fields);

bool is_among(std::string_view name, std::span<const std::string_view> names) {
  return std::ranges::any_of(names, [name](auto other) { return net::equals_ignoring_case(name, other); });
}

std::string names_in_connection(const net::Fields& fields) {
  std::string names;
  if (!fields.find("connection")) return names;
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const auto field = fields[index];
    if (!net::equals_ignoring_case(field.name, "connection")) continue;
    if (!is_among(field.value, std::array{"keep-alive"sv, "close"sv})) names.append(field.value).append(",");
  }
  return names;
}

void append_end_to_end(std::string& lines, const net::Fields& fields, std::span<const std::string_view> replaced,
                       std::string_view also_replaced = {}) {
  const std::string connection = names_in_connection(fields);
  const net::TokenSet named_by_connection(connection);
  const net::NameSizes replaced_sizes = sizes_of(replaced);
  const auto stays_here = [&](std::string_view name) {
    return (hop_sizes.may_have(name) && is_among(name, hop_fields)) ||
           (replaced_sizes.may_have(name) && is_among(name, replaced)) ||
           (!also_replaced.empty() && net::equals_ignoring_case(name, also_replaced)) ||
           (!connection.empty() && named_by_connection.has(name));
  };
  std::string_view run;  // of lines that follow each other, and so are copied together
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const auto field = fields[index];
    if (stays_here(field.name)) {
      lines.append(std::exchange(run, {}));
    } else {
      run = {run.empty() ? field.line.data() : run.data(), run.size() + field.line.size()};
    }
  }
  lines.append(run);
}

void replace_fields(std::string& head, std::size_t fields_start, std::string_view own_fields) {
  const auto is_own = [own_fields](std::string_view name) {
    return !lines_without(own_fields, [name](std::string_view own) {
              return !net::equals_ignoring_case(own, name);
            }).empty();
  };
  const std::string kept = lines_without(std::string_view(head).substr(fields_start), is_own);
  const auto only_removes = [own_fields](std::string_view name) {
    return own_fields.substr(static_cast<std::size_t>(name.end() - own_fields.begin())).starts_with(": \r\n");
  };
  head.erase(fields_start).append(kept).append(lines_without(own_fields, only_removes));
}

}  // namespace

void write_upstream_head(std::string& head, const net::Head& request, const Forwarding& forwarding,
                         const net::Origin& origin, const pool::Backend& backend) {
  constexpr std::array names{"accept-encoding"sv,   "host"sv,          "expect"sv,    "content-encoding"sv,
                             "x-body-compressed"sv, "authorization"sv, "x-api-key"sv, "x-amz-security-token"sv};
  const auto [target, body_bytes, uncompressed, without_credentials, may_use_key, is_repeatable, own_fields,
              request_id] = forwarding;
  const bool own_key = may_use_key && !backend.api_key.empty();
  const auto replaced =
      std::span(names).first(own_key || without_credentials ? names.size() : 5).subspan(uncompressed ? 0 : 1);

  origin.begin_head(head, request.method, target);
  const std::size_t fields_start = head.size();
  append_end_to_end(head, request.fields, replaced, backend.rank ? rank_field : "");
  if (!request_id.empty() && !request.fields.find("x-request-id")) net::append_field(head, "X-Request-Id", request_id);
  if (!own_fields.empty()) replace_fields(head, fields_start, own_fields);
  if (backend.rank) net::append_field(head, rank_field, fmt::format_int(*backend.rank).c_str());
  if (uncompressed) net::append_field(head, "Accept-Encoding", "identity");
  if (own_key) net::append_field(head, "Authorization", "Bearer " + backend.api_key);
  if (request.content_length || request.chunked) {
    net::append_field(head, "Content-Length", fmt::format_int(body_bytes).c_str());
  }
  head.append("\r\n");
}

std::string_view session_of(const net::Head& request, std::string_view field) {
  if (!field.empty()) return request.fields.find(field).value_or("");
  for (const auto usual : {"x-session-id"sv, "x-session-affinity"sv, "x-claude-code-session-id"sv}) {
    if (const auto value = request.fields.find(usual); value && !value->empty()) return *value;
  }
  return {};
}

void append_reply_fields(std::string& lines, const net::Head& reply, std::string_view except) {
  // From another warmroute behind this one. The client should see one answer to each question.
  const std::array replaced{except, "x-warmroute-replica"sv, "x-warmroute-reason"sv,
                            "x-warmroute-expected-cached-tokens"sv};
  append_end_to_end(lines, reply.fields, replaced);
}

std::string lines_without(std::string_view lines, const std::function<bool(std::string_view)>& drops) {
  std::string rest;
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, lines.find(net::line_end) + net::line_end.size());
    if (!drops(line.substr(0, line.find(':')))) rest += line;
    lines.remove_prefix(line.size());
  }
  return rest;
}

void append_routing_fields(std::string& lines, const pool::Backend& backend, const core::Grant& grant) {
  net::append_field(lines, "x-warmroute-replica", backend.name);
  net::append_field(lines, "x-warmroute-reason", to_string(grant.reason));
  net::append_field(lines, "x-warmroute-expected-cached-tokens", fmt::format_int(grant.expected_cached_tokens).c_str());
}

bool is_event_stream(const net::Head& reply) {
  constexpr std::string_view type = "text/event-stream";
  return net::equals_ignoring_case(reply.fields.find("content-type").value_or("").substr(0, type.size()), type) &&
         net::equals_ignoring_case(reply.fields.find("content-encoding").value_or("identity"), "identity");
}

}  // namespace warmroute::apis
