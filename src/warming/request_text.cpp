#include "warming/request_text.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include "base/json.hpp"
#include "prompt/message.hpp"

namespace warmroute::warming {
namespace {

using prompt::Api;
using prompt::JsonTree;

// A body's members, as they are written. Clients' JSON is cut and joined as text, which takes linear time.
using Members = std::map<std::string, std::string, std::less<>>;

// Of a declared request. They shape the answer or name the caller, and leave the prompt's tokens alone.
constexpr std::array dropped_keys{
    "stream",   "stream_options",    "n",      "best_of",         "min_tokens", "n_predict",
    "logprobs", "top_logprobs",      "echo",   "prompt_logprobs", "request_id", "max_completion_tokens",
    "rid",      "background",        "store",  "response_format", "user",       "prompt_cache_key",
    "metadata", "safety_identifier", "suffix", "prediction",      "id_slot",    "kv_transfer_params"};

// All that is kept of a client's request: what the engine makes the prompt's tokens from.
constexpr auto shaping_keys =
    prompt::join(prompt::scope_keys, prompt::template_keys, prompt::media_keys,
                 prompt::keys("messages", "prompt", "input", "system", "instructions", "tools", "functions",
                              "documents", "tool_choice", "function_call", "parallel_tool_calls", "reasoning_format",
                              "truncation", "anthropic_version", "task"));

// These are kept only where the prefix's hashes depend on them. Many templates print tools behind the system text.
constexpr auto rarely_shaping_keys = prompt::keys("response_format", "text", "suffix");
constexpr auto tool_keys = prompt::keys("tools", "tool_choice", "parallel_tool_calls");

struct Dialect {
  std::string_view path;
  const char* prompt_key;
  const char* limit_key;
};

Dialect dialect_of(Api api) {
  switch (api) {
    case Api::completions: return {"/v1/completions", "prompt", "max_tokens"};
    case Api::messages: return {"/v1/messages", "messages", "max_tokens"};
    case Api::responses: return {"/v1/responses", "input", "max_output_tokens"};
    default: return {"/v1/chat/completions", "messages", "max_tokens"};
  }
}

class Padded {
 public:
  explicit Padded(std::string text) : bytes_(std::move(text)) { bytes_.append(prompt::padding_bytes, ' '); }
  [[nodiscard]] std::string_view view() const { return {bytes_.data(), bytes_.size() - prompt::padding_bytes}; }

 private:
  std::string bytes_;
};

// Empty unless the body is an object.
Members members_of(std::string_view body, const auto& is_kept) {
  const Padded padded{std::string(body)};
  Members members;
  const bool read = JsonTree().visit_members(padded.view(), [&](std::string_view key, std::string_view value) {
    if (is_kept(key)) members[std::string(key)] = value;
    return true;
  });
  return read ? members : Members();
}

std::string body_of(const Members& members) {
  std::string body = "{";
  for (const auto& [key, value] : members) {
    body.append(body.size() == 1 ? "\"" : ",\"").append(key).append("\":").append(value);
  }
  return body + '}';
}

Fingerprint read_members(Api api, const Members& members, const prompt::Models& models) {
  return prompt::Reader().read(api, Padded(body_of(members)).view(), {}, models);
}

// Here and below, `value` lies in padded text. Empty if there is none.
std::string_view last_item(std::string_view value) {
  std::string_view last;
  JsonTree().visit_items(value, [&last](std::string_view item) { last = item; });
  return last;
}

std::string_view member_of(std::string_view value, std::string_view key) {
  std::array<std::string_view, 1> found;
  return JsonTree().locate(value, prompt::keys(key), found) ? found[0] : std::string_view();
}

// Templates want a user to have spoken last, and with that turn in place the text before it is rendered as usual.
// True if it added one.
bool end_with_user(std::string& turns) {
  if (!turns.starts_with('[')) return false;
  const Padded padded(turns);
  const std::string_view last = last_item(padded.view());
  if (member_of(last, "role") == R"("user")") return false;
  turns.pop_back();
  turns.append(last.empty() ? "" : ",").append(R"({"role":"user","content":"."}])");
  return true;
}

// Its prefix is all but the one block of a turn that was added.
Request request_of(Api api, Members members, const prompt::Models& models) {
  const Dialect dialect = dialect_of(api);
  members[dialect.limit_key] = "1";
  if (api == Api::responses) members["store"] = "false";
  const bool got_turn = api != Api::completions && end_with_user(members[dialect.prompt_key]);
  Request request{
      .path = dialect.path, .body = body_of(members), .prompt = read_members(api, members, models), .prefix = {}};
  request.prefix = request.prompt.blocks;
  if (got_turn && !request.prefix.empty()) request.prefix.pop_back();
  return request;
}

// Whether the rest of a JSON string begins with the later part of a character.
bool continues_character(std::string_view rest) {
  const bool low_surrogate = rest.size() > 3 && (rest.starts_with("\\ud") || rest.starts_with("\\uD")) &&
                             std::string_view("cdefCDEF").find(rest[3]) != std::string_view::npos;
  return low_surrogate || (static_cast<unsigned char>(rest[0]) & 0xC0U) == 0x80U;
}

// The offsets behind each item of a list, or each character of a text.
std::vector<std::size_t> ends_within(std::string_view value) {
  std::vector<std::size_t> ends;
  JsonTree().visit_items(value, [&](std::string_view item) { ends.push_back(item.end() - value.begin()); });
  if (!value.starts_with('"')) return ends;
  for (std::size_t at = 1; at + 1 < value.size();) {
    const std::size_t escape_bytes = value[at + 1] == 'u' ? 6 : 2;
    at += value[at] == '\\' ? escape_bytes : 1;
    if (at < value.size() && !continues_character(value.substr(at))) ends.push_back(at);
  }
  return ends;
}

// Cuts a prompt to the least that `enough` accepts: first its list, then the list or text in which that ends, and so
// on.
std::string shortened(std::string whole, const auto& enough) {
  constexpr int levels_max = 8;  // a message, its parts, a tool's result and its parts, and a text
  const Padded padded(std::move(whole));
  std::string before;
  std::string after;
  std::string_view value = padded.view();
  for (int level = 0; level < levels_max; ++level) {
    std::string_view inner = member_of(value, "content");
    if (inner.empty()) inner = member_of(value, "text");
    if (!inner.empty()) {
      before.append(value.begin(), inner.begin());
      after.insert(after.begin(), inner.end(), value.end());
      value = inner;
      continue;
    }
    const auto ends = ends_within(value);
    if (ends.empty()) break;
    const auto cut_to = [&](std::size_t end) { return std::string(value.substr(0, end)) + value.back(); };
    const auto is_short = [&](std::size_t end) { return !enough((before + cut_to(end)).append(after)); };
    const auto least = std::partition_point(ends.begin(), ends.end() - 1, is_short);
    if (value.starts_with('"')) return before.append(cut_to(*least)).append(after);
    const std::size_t start = value.find_first_not_of(", \t\r\n", least == ends.begin() ? 1 : *(least - 1));
    before.append(value.substr(0, start));
    after.insert(0, "]");
    value = value.substr(start, *least - start);
  }
  return before.append(value).append(after);
}

void drop_if_needless(Members& members, std::span<const std::string_view> keys, const auto& enough) {
  Members dropped;
  for (const std::string_view key : keys) {
    if (const auto found = members.find(key); found != members.end()) dropped.insert(members.extract(found));
  }
  if (!dropped.empty() && !enough(members)) members.merge(dropped);
}

Api declared_api(const Members& members) {
  if (members.contains("system")) return Api::messages;
  if (members.contains("input") || members.contains("instructions")) return Api::responses;
  return members.contains("prompt") ? Api::completions : Api::chat;
}

bool lacks_turns(const std::string& turns) {
  return turns.find_first_not_of("[]{} \t\r\n") == std::string::npos || turns == "null";
}

}  // namespace

Result<SharedRequest> declared_request(std::string_view body) {
  if (!parse_json(body).is_object()) return Error{"a prefix must be written as a request: a JSON object in UTF-8"};
  Members members = members_of(body, [](std::string_view key) { return std::ranges::count(dropped_keys, key) == 0; });
  const Api api = declared_api(members);
  // A system text alone is no request, so it gets a turn.
  std::string& turns = members[dialect_of(api).prompt_key];
  if (lacks_turns(turns)) turns = "[]";
  Request request = request_of(api, std::move(members), {});
  if (request.prefix.empty()) {
    return Error{"a prefix needs a prompt: a list of messages, or a prompt, system or instructions text"};
  }
  return std::make_shared<const Request>(std::move(request));
}

SharedRequest reread(const SharedRequest& declared, const prompt::Models& models) {
  constexpr std::array apis{Api::chat, Api::completions, Api::messages, Api::responses};
  const auto* api = std::ranges::find(apis, declared->path, [](Api each) { return dialect_of(each).path; });
  if (api == apis.end()) return declared;
  Request request = *declared;
  const std::size_t added_blocks = request.prompt.blocks.size() - request.prefix.size();
  request.prompt = prompt::Reader().read(*api, Padded(request.body).view(), {}, models);
  if (request.prompt.blocks.size() <= added_blocks) return declared;
  request.prefix = request.prompt.blocks;
  request.prefix.resize(request.prefix.size() - added_blocks);
  return std::make_shared<const Request>(std::move(request));
}

SharedRequest found_request(Api api, std::string_view body, Block end, const prompt::Models& models) {
  Members members = members_of(body, [&](std::string_view key) {
    return std::ranges::count(shaping_keys, key) > 0 || std::ranges::count(rarely_shaping_keys, key) > 0;
  });
  const auto turns = members.find(dialect_of(api).prompt_key);
  if (turns == members.end()) return nullptr;
  const auto has_prefix = [&](const Members& some) {
    return std::ranges::count(read_members(api, some, models).blocks, end) > 0;
  };
  if (!has_prefix(members)) return nullptr;
  drop_if_needless(members, rarely_shaping_keys, has_prefix);
  drop_if_needless(members, tool_keys, has_prefix);
  turns->second = shortened(turns->second, [&](std::string cut) {
    turns->second = std::move(cut);
    return has_prefix(members);
  });
  Request request = request_of(api, std::move(members), models);
  const auto last = std::ranges::find(request.prompt.blocks, end);
  if (last == request.prompt.blocks.end()) return nullptr;
  request.prefix.assign(request.prompt.blocks.begin(), last + 1);
  return std::make_shared<const Request>(std::move(request));
}

}  // namespace warmroute::warming
