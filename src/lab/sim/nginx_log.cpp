#include "lab/sim/nginx_log.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "base/percent.hpp"
#include "lab/sim/log_times.hpp"
#include "prompt/escapes.hpp"
#include "wire/json_text.hpp"
#include "wire/json_view.hpp"
#include "wire/sse.hpp"

namespace warmroute::sim {
namespace {

NginxLine logged_request(std::string_view timestamp, std::string_view body) {
  std::string json = timestamp.empty() ? "{" : R"({"timestamp":)" + std::string(timestamp) + ',';
  return {.kind = NginxLine::Kind::request, .json = json.append(R"("body":)").append(body) + '}'};
}

NginxLine without_body(std::string_view text) {
  return {.kind = wire::contains(text, "POST") ? NginxLine::Kind::lost_body : NginxLine::Kind::no_body};
}

// With escape=json, in a format that is a JSON object.
NginxLine read_json_format(std::string_view text) {
  if (!wire::contains(text, R"(body")")) return {};
  const wire::JsonObject line(wire::JsonView{text});
  if (line["messages"].is_set() || line["prompt"].is_set() || line["input"].is_set()) return {};
  for (const std::string_view key : {"request_body", "body", "req_body"}) {
    if (!line[key].json.starts_with('"')) continue;
    const std::string body = line[key].text().value_or("");
    const std::size_t start = body.find_first_not_of(" \t\r\n");
    if (start == std::string::npos || body == "-") return without_body(text);
    if (body[start] != '{') return {};
    for (const std::string_view time : {"timestamp", "msec", "time", "time_iso8601", "time_local", "@timestamp"}) {
      if (line[time].is_set()) return logged_request(line[time].json, body);
    }
    return logged_request("", body);
  }
  return {};
}

// Where an object begins whose quotes are escaped.
std::size_t escaped_object_in(std::string_view text) {
  const std::size_t quote = std::min(text.find(R"(\x22)"), text.find(R"(\")"));
  return quote == std::string_view::npos ? quote : text.rfind('{', quote);
}

std::string unescaped_body(std::string_view text) {
  if (text.find(R"(\")") < text.find(R"(\x22)")) return prompt::unescaped(text);
  std::string escaped = boost::replace_all_copy(std::string(text), "%", "%25");
  boost::replace_all(escaped, "\\x", "%");
  return percent_decoded(escaped);
}

// The time of a format like "combined", as JSON.
std::string time_in_brackets(std::string_view text) {
  const std::size_t start = text.find('[') + 1;
  const std::string_view time = text.substr(start, text.find(']', start) - start);
  return start > 0 && unix_ms_of(time) ? wire::json_string(time) : "";
}

}  // namespace

NginxLine read_nginx_line(std::string_view text) {
  const std::size_t first = std::min(text.find_first_not_of(" \t"), text.size());
  const std::size_t second = std::min(text.find_first_not_of(" \t", first + 1), text.size());
  if (text.substr(first).starts_with('{') && !text.substr(second).starts_with('\\')) return read_json_format(text);
  const bool is_array =
      text.substr(first).starts_with('[') && (text.substr(second).starts_with('{') || second == text.size());
  if (is_array) return {};

  const std::size_t start = escaped_object_in(text);
  if (start == std::string_view::npos) {
    const bool is_nginxs =
        text == "-" || text == "-\r" || (wire::contains(text, " HTTP/") && !wire::contains(text, "{"));
    return is_nginxs ? without_body(text) : NginxLine();
  }
  std::size_t end = start;
  for (; end < text.size() && text[end] != '"'; ++end) end += text[end] == '\\' ? 1 : 0;
  const std::string_view field = text.substr(start, end - start);
  return logged_request(time_in_brackets(text.substr(0, start)), unescaped_body(field.substr(0, field.rfind('}') + 1)));
}

}  // namespace warmroute::sim
