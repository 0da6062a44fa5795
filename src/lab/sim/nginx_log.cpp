#include "lab/sim/nginx_log.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <sstream>

#include "base/percent.hpp"
#include "lab/sim/log_times.hpp"
#include "wire/json_text.hpp"
#include "wire/json_view.hpp"
#include "wire/sse.hpp"

namespace warmroute::sim {
namespace {

std::string unescaped_body(std::string_view text) {
  if (text.find(R"(\")") < text.find(R"(\x22)"))
    return wire::JsonView{'"' + std::string(text) + '"'}.text().value_or("");
  std::string escaped = boost::replace_all_copy(std::string(text), "%", "%25");
  boost::replace_all(escaped, "\\x", "%");
  return percent_decoded(escaped);
}

// `rest` is the line without the body.
NginxLine logged_request(std::string_view timestamp, std::string_view body, std::string_view rest) {
  std::string json = timestamp.empty() ? "{" : R"({"timestamp":)" + std::string(timestamp) + ',';
  if (wire::contains(rest, "/embeddings")) json += R"("url":"/embeddings",)";
  return {.kind = NginxLine::Kind::request, .json = json.append(R"("body":)").append(body) + '}'};
}

std::string without(std::string_view text, std::string_view part) {
  return std::string(text.begin(), part.begin()).append(part.end(), text.end());
}

NginxLine without_body(std::string_view text) {
  return {.kind = wire::contains(text, "POST") ? NginxLine::Kind::lost_body : NginxLine::Kind::no_body};
}

// In a format that is a JSON object.
NginxLine read_json_format(std::string_view text) {
  if (!wire::contains(text, R"(body")")) return {};
  const wire::JsonObject line(wire::JsonView{text});
  if (line["messages"].is_set() || line["prompt"].is_set() || line["input"].is_set()) return {};
  for (const std::string_view key : {"request_body", "body", "req_body"}) {
    if (!line[key].json.starts_with('"')) continue;
    const std::string body = unescaped_body(line[key].json.substr(1, line[key].json.size() - 2));
    const std::string rest = without(text, line[key].json);
    const std::size_t start = body.find_first_not_of(" \t\r\n");
    if (start == std::string::npos || body == "-") return without_body(text);
    if (body[start] != '{') return {};
    for (const std::string_view time : {"timestamp", "msec", "time", "time_iso8601", "time_local", "@timestamp"}) {
      if (line[time].is_set()) return logged_request(line[time].json, body, rest);
    }
    return logged_request("", body, rest);
  }
  return {};
}

// Where an object begins whose quotes are escaped.
std::size_t escaped_object_in(std::string_view text) {
  const std::size_t quote = std::min(text.find(R"(\x22)"), text.find(R"(\")"));
  return quote == std::string_view::npos ? quote : text.rfind('{', quote);
}

// As JSON: a date in brackets, as in "combined", or the first word that is a date or $msec.
std::string time_in(std::string_view text) {
  const std::size_t start = text.find('[') + 1;
  if (const std::string_view time = text.substr(start, text.find(']', start) - start); start > 0 && unix_ms_of(time))
    return wire::json_string(time);
  std::istringstream words{std::string(text)};
  for (std::string word; words >> word;) {
    std::erase(word, '"');
    const bool is_msec = word.find('.') == 10 && wire::JsonView{word}.number<double>();
    if (is_msec || unix_ms_of(word)) return wire::json_string(word);
  }
  return "";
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
  std::string_view field = text.substr(start, end - start);
  field = field.substr(0, field.rfind('}') + 1);
  const std::string rest = without(text, field);
  return logged_request(time_in(rest), unescaped_body(field), rest);
}

}  // namespace warmroute::sim
