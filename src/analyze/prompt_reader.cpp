#include "analyze/prompt_reader.hpp"

#include <utility>

#include "prompt/billing_block.hpp"
#include "prompt/escapes.hpp"
#include "prompt/message.hpp"

namespace warmroute::analyze {
namespace {

using prompt::Kind;
using prompt::Node;

constexpr auto option_keys = prompt::join(prompt::scope_keys, prompt::template_keys);
constexpr std::array definition_keys{"tools", "functions", "documents"};
constexpr auto wanted_keys =
    prompt::join(prompt::keys("url", "body", "params", "tools", "functions", "documents", "system", "instructions",
                              "messages", "input", "prompt", "hash_ids"),
                 option_keys);

// Past this many, the last section takes the rest.
constexpr std::size_t sections_max = std::size_t{1} << 16U;

Source source_of(std::string_view role) {
  if (role == "system" || role == "developer") return Source::system;
  if (role == "user") return Source::user;
  return role == "tool" || role.ends_with("_output") ? Source::tool : Source::assistant;
}

class Writer {
 public:
  explicit Writer(Prompt& prompt) : out_(prompt) {}

  void add_definitions(const char* member, const Node& list) {
    if (list.kind != Kind::array) return;
    for (std::int32_t index = 0; const Node& definition : list) {
      const Place place{.member = member, .index = index++};
      if (definition.empty()) continue;
      add(place, Source::definition, definition);
      out_.sections.back().digest = prompt::digest(definition);
    }
  }

  void add_content(Place place, std::string_view role, const Node& content) {
    if (content.empty()) return;
    role_ = role;
    add_parts(place, source_of(role), content);
  }

  void add_messages(const char* member, const Node& messages) {
    for (std::int32_t index = 0; const Node& message : messages) {
      role_ = prompt::either(message["role"], message["type"]).text;
      const Source source = source_of(role_);
      for (const char* field : {".name", ".reasoning_content", ".content", ".arguments", ".output"}) {
        add_parts({.member = member, .field = field, .index = index}, source, message[field + 1]);
      }
      for (const Node& call : message["tool_calls"]) {
        add({.member = member, .field = ".tool_calls", .index = index}, source, call["function"]);
      }
      ++index;
    }
  }

  void add(Place place, Source source, const Node& value) {
    if (value.empty()) return;
    const std::uint32_t start = size();
    if (!role_.empty()) add_framing(std::exchange(role_, {}));
    if (out_.sections.size() < sections_max) {
      out_.sections.push_back({.place = place, .start = start, .text_start = size(), .source = source});
    }
    if (value.kind == Kind::string) {
      out_.text += prompt::unescaped(value.text.substr(prompt::billing_line_bytes(value.text)));
    } else {
      add_json(value);
    }
    out_.sections.back().end = size();
  }

 private:
  [[nodiscard]] std::uint32_t size() const { return static_cast<std::uint32_t>(out_.text.size()); }

  // It weighs what a message's framing does for the router.
  void add_framing(std::string_view role) {
    std::string framing = '\x01' + std::string(role.substr(0, prompt::BlockBuilder::message_framing_bytes));
    framing.resize(prompt::BlockBuilder::message_framing_bytes, '\x02');
    out_.text += framing;
  }

  void add_parts(Place place, Source source, const Node& content) {
    prompt::for_each_part(content, [&](const Node& part) {
      if (content.kind == Kind::array) ++place.part;
      const std::string_view type = part["type"].text;
      if (const Node& text = prompt::text_of(part); text.kind == Kind::string) {
        add(place, source, text);
      } else if (type.starts_with("tool_")) {
        add(place, type == "tool_use" ? source : Source::tool, prompt::either(part["input"], part["content"]));
      } else if (!part.empty()) {  // media stands as its hash
        const std::string hash = std::to_string(prompt::digest(part));
        add(place, Source::tool, {.text = hash, .kind = Kind::atom});
      }
    });
  }

  void add_json(const Node& node) {  // NOLINT(misc-no-recursion): bounded by the depth of the tree
    if (node.kind == Kind::string) {
      out_.text.append(1, '"').append(node.text).append(1, '"');
    } else if (node.kind == Kind::array || node.kind == Kind::object) {
      out_.text += '{';
      for (const Node& child : node) {
        if (child.key == "cache_control") continue;
        if (!child.key.empty()) out_.text.append(1, '"').append(child.key).append("\":");
        add_json(child);
        out_.text += ',';
      }
      out_.text += '}';
    } else {
      for (const char c : node.text) {
        if (static_cast<unsigned char>(c) > ' ') out_.text += c;
      }
    }
  }

  Prompt& out_;
  std::string_view role_;  // of a message whose framing is not yet written
};

// `Body` is a tree or a node.
template <class Body>
Result<Prompt> read_members(const Body& body) {
  Prompt out;
  for (const std::string_view key : option_keys) out.scope = chain(out.scope, prompt::digest(body[key]));
  Writer writer(out);
  const Node& messages = body["messages"];
  const Node& input = body["input"];
  const Node& texts = body["prompt"];
  if (messages.kind == Kind::array || !input.empty()) {
    for (const char* key : definition_keys) writer.add_definitions(key, body[key]);
    for (const char* key : {"system", "instructions"}) writer.add_content({.member = key}, "system", body[key]);
    writer.add_messages("messages", messages);
    writer.add_messages("input", input);
    if (input.kind == Kind::string) writer.add_content({.member = "input"}, "user", input);
  } else if (texts.kind == Kind::string) {
    writer.add({.member = "prompt"}, Source::user, texts);
  } else if (texts.kind == Kind::array && !texts.empty() && (*texts.begin()).kind == Kind::string) {
    writer.add({.member = "prompt", .index = 0}, Source::user, *texts.begin());
  }
  if (out.text.empty()) return Error{R"(no text under "messages", "prompt" or "input"; log the request's body)"};
  cut_into_phrases(out);
  return out;
}

}  // namespace

Result<Prompt> read_prompt(prompt::JsonTree& tree, std::string_view body) {
  if (!tree.parse(body, wanted_keys)) return Error{"not a JSON object; write one whole request on each line"};
  if (!tree["hash_ids"].empty()) {
    return Error{
        "a recording or a trace, which holds no text; log the requests' bodies, or give this to simulate --trace"};
  }
  if (tree["url"].text.ends_with("/embeddings")) return Error{"an embeddings request, which reuses no prefix"};
  for (const char* key : {"body", "params"}) {
    const Node& inner = tree[key];
    const bool is_request = !inner["messages"].empty() || !inner["prompt"].empty() || !inner["input"].empty();
    if (is_request) return read_members(inner);
  }
  return read_members(tree);
}

}  // namespace warmroute::analyze
