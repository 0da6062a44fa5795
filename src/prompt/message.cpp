#include "prompt/message.hpp"

#include <algorithm>

namespace warmroute::prompt {
namespace {

bool names_media(std::string_view name) {
  return std::ranges::any_of(keys("image", "audio", "video", "file", "document", "embeds"),
                             [name](std::string_view word) { return name.find(word) != std::string_view::npos; });
}

// vLLM lets a part leave out its type.
bool is_media(const Node& part) {
  if (const Node& type = part["type"]; !type.empty()) return names_media(type.text);
  for (const Node& member : part) {
    if (!member.empty() && names_media(member.key)) return true;
  }
  return false;
}

}  // namespace

void begin_message(std::string_view role, BlockBuilder& out) {
  out.mark(hash_bytes(role), BlockBuilder::message_framing_bytes);
}

void add_field(Field field, const Node& value, BlockBuilder& out) {
  if (value.empty()) return;
  out.mark(static_cast<Hash>(field));
  add_value(value, out);
}

void add_id(Field field, const Node& id, BlockBuilder& out) {
  if (!id.empty()) out.mark(chain(static_cast<Hash>(field), digest(id)));
}

// A part keeps its payload under the name of its type, or else under "text".
const Node& text_of(const Node& part) {
  if (part.kind != Kind::object) return part.kind == Kind::string ? part : absent;
  const std::string_view type = part["type"].text;
  const Node& text = type == "refusal" || type == "thinking" ? part[type] : part["text"];
  return text.kind == Kind::string ? text : absent;
}

void add_part(const Node& part, BlockBuilder& out) {
  if (const Node& text = text_of(part); text.kind == Kind::string) {
    add_field(Field::text, text, out);
  } else if (is_media(part)) {
    out.add_media(digest(part));
  } else if (!part.empty()) {  // a kind that we do not know
    out.set_opaque();
    out.mark(digest(part), text_bytes(part));
  }
}

void add_call(const Node& id, const Node& call, BlockBuilder& out) {
  add_id(Field::call_id, id, out);
  add_field(Field::call, call["name"], out);
  add_field(Field::arguments, either(call["arguments"], call["input"]), out);
}

void add_parts(const Node& content, BlockBuilder& out) {
  for_each_part(content, [&out](const Node& part) { add_part(part, out); });
}

void add_text_message(std::string_view role, const Node& text, BlockBuilder& out) {
  if (text.empty()) return;
  begin_message(role, out);
  add_field(Field::text, text, out);
  out.close();
}

void add_each_as_media(const Node& media, BlockBuilder& out) {
  for_each_part(media, [&out](const Node& each) {
    if (!each.empty()) out.add_media(digest(each));
  });
}

void add_parts_text(const Node& content, Head& out) {
  for_each_part(content, [&out](const Node& part) { out.add_text(text_of(part).text); });
}

void add_messages_text(const Node& messages, Head& out) {
  for (const Node& message : messages) {
    if (out.full()) return;
    add_parts_text(message["content"], out);
  }
}

}  // namespace warmroute::prompt
