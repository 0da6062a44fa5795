#include "analyze/prompt_reader.hpp"

#include <utility>

#include "prompt/billing_block.hpp"
#include "prompt/conversation.hpp"
#include "prompt/escapes.hpp"

namespace warmroute::analyze {
namespace {

using prompt::Kind;
using prompt::Node;

constexpr auto wanted_keys =
    prompt::join(prompt::keys("url", "body", "params", "tools", "functions", "documents", "system", "instructions",
                              "messages", "input", "prompt", "text", "hash_ids"),
                 prompt::scope_keys, prompt::template_keys);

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

  void add_message(const char* member, std::int32_t index, const Node& message) {
    role_ = prompt::either(message["role"], message["type"]).text;
    const Source source = source_of(role_);
    for (const char* field : {".name", ".reasoning_content", ".content", ".arguments", ".output"}) {
      add_parts({.member = member, .field = field, .index = index}, source, message[field + 1]);
    }
    for (const Node& call : message["tool_calls"]) {
      add({.member = member, .field = ".tool_calls", .index = index}, source, call["function"]);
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

// `Body` is a tree or a node, here and below.
template <class Body>
class TextPrinter {
 public:
  TextPrinter(const Body& body, const char* member, bool prints_tools, Writer& writer)
      : body_(body), member_(member), prints_tools_(prints_tools), writer_(writer) {
    for (const Node& message : body[member]) messages_.push_back(&message);
  }

  void own_system() {
    for (const char* key : {"system", "instructions"}) writer_.add_content({.member = key}, "system", body_[key]);
  }

  void definitions() {
    for (const char* key : {"tools", "functions"}) {
      if (prints_tools_) writer_.add_definitions(key, body_[key]);
    }
    writer_.add_definitions("documents", body_["documents"]);
  }

  void message(const Node& message) {
    const auto index = std::ranges::lower_bound(messages_, &message) - messages_.begin();
    writer_.add_message(member_, static_cast<std::int32_t>(index), message);
  }

 private:
  const Body& body_;
  const char* member_;
  bool prints_tools_;
  Writer& writer_;
  std::vector<const Node*> messages_;
};

template <class Body>
void write_conversation(const Body& body, TemplateOrder order, Writer& writer) {
  using Tools = TemplateOrder::Tools;
  if (order.tools == Tools::unknown) order.tools = Tools::after_system;
  const char* member = body["messages"].kind == Kind::array ? "messages" : "input";
  TextPrinter printer(body, member, order.tools != Tools::omitted, writer);
  const bool has_own_system = !body["system"].empty() || !body["instructions"].empty();
  prompt::print_in_order(body[member], has_own_system, order, printer);
  if (body["input"].kind == Kind::string) writer.add_content({.member = "input"}, "user", body["input"]);
}

template <class Body>
Hash scope_of(const Body& body, const prompt::ModelTraits& traits) {
  Hash scope = hash_bytes(traits.cache_name.empty() ? body["model"].text : traits.cache_name);
  const auto add = [&scope](std::string_view key, const Node& value) {
    if (!value.empty()) scope = chain(scope, chain(hash_bytes(key), prompt::digest(value)));
  };
  for (const std::string_view key : prompt::cache_keys) add(key, body[key]);
  prompt::for_each_template_option(body, traits.order, add);
  if (traits.order.announces_tools && !body["tools"].empty()) ++scope;
  return scope;
}

template <class Body>
Result<Prompt> read_members(const Body& body, const prompt::Models& models) {
  const prompt::ModelTraits& traits = models[prompt::unescaped(body["model"].text)];
  Prompt out;
  out.scope = scope_of(body, traits);
  Writer writer(out);
  const Node& texts = body["prompt"];
  if (body["messages"].kind == Kind::array || !body["input"].empty()) {
    if (!body["tools"].empty() || !body["functions"].empty()) out.tools = traits.order.tools;
    write_conversation(body, traits.order, writer);
  } else if (texts.kind == Kind::string) {
    writer.add_content({.member = "system"}, "system", body["system"]);  // Ollama's
    writer.add({.member = "prompt"}, Source::user, texts);
  } else if (body["text"].kind == Kind::string) {
    writer.add({.member = "text"}, Source::user, body["text"]);
  } else if (texts.kind == Kind::array && !texts.empty() && (*texts.begin()).kind == Kind::string) {
    writer.add({.member = "prompt", .index = 0}, Source::user, *texts.begin());
  }
  if (out.text.empty()) return Error{R"(no text under "messages", "prompt" or "input"; log the request's body)"};
  cut_into_phrases(out);
  return out;
}

}  // namespace

Result<Prompt> read_prompt(prompt::JsonTree& tree, std::string_view body, const prompt::Models& models) {
  if (!tree.parse(body, wanted_keys))
    return Error{"not a JSON object; write one whole request on each line, in UTF-8, and end no line in CR alone"};
  if (!tree["hash_ids"].empty()) {
    return Error{
        "a recording or a trace, which holds no text; log the requests' bodies, or give this to simulate --trace"};
  }
  if (tree["url"].text.ends_with("/embeddings")) return Error{"an embeddings request, which reuses no prefix"};
  for (const char* key : {"body", "params"}) {
    const Node& inner = tree[key];
    const bool is_request = !inner["messages"].empty() || !inner["prompt"].empty() || !inner["input"].empty();
    if (is_request) return read_members(inner, models);
  }
  return read_members(tree, models);
}

}  // namespace warmroute::analyze
