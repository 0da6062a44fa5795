#pragma once

#include <cstdint>
#include <string_view>

#include "prompt/format.hpp"
#include "prompt/json_hashing.hpp"
#include "prompt/options.hpp"

// What the APIs that send conversations have in common.
namespace warmroute::prompt {

// Keeps the same text in two places of a message from hashing the same.
enum class Field : std::uint8_t {
  name = 1,
  reasoning,
  text,
  refusal,
  call,
  arguments,
  call_id,
  answered_id,
  phase,
  suffix
};

void begin_message(std::string_view role, BlockBuilder& out);
void add_field(Field field, const Node& value, BlockBuilder& out);
// Most templates print no ids, so they weigh nothing.
void add_id(Field field, const Node& id, BlockBuilder& out);
void add_call(const Node& id, const Node& call, BlockBuilder& out);
void add_part(const Node& part, BlockBuilder& out);
void add_parts(const Node& content, BlockBuilder& out);
void add_text_message(std::string_view role, const Node& text, BlockBuilder& out);
// Each of a list, or the one.
void add_each_as_media(const Node& media, BlockBuilder& out);
void add_parts_text(const Node& content, Head& out);

// Null unless the part is text.
const Node& text_of(const Node& part);

inline bool is_filled_list(const Node& node) { return node.kind == Kind::array && !node.empty(); }

// A string counts as a list of one part.
template <class Visit>
void for_each_part(const Node& content, Visit visit) {
  if (content.kind != Kind::array) return visit(content);
  for (const Node& part : content) visit(part);
}

// False if it is no message.
template <class Add>
bool add_listed_message(const Node& message, BlockBuilder& out, Add add_message) {
  if (message.kind == Kind::object) {
    add_message(message, out);
    out.close();
  } else if (message.kind == Kind::raw) {  // more messages than the tree holds
    add_value(message, out);
  }
  return message.kind == Kind::object || message.kind == Kind::raw;
}

// False if the list holds anything but messages.
template <class Add>
bool add_messages(const Node& messages, BlockBuilder& out, Add add_message) {
  if (!is_filled_list(messages)) return false;
  for (const Node& message : messages) {
    if (!add_listed_message(message, out, add_message)) return false;
  }
  return true;
}

void add_messages_text(const Node& messages, Head& out);

}  // namespace warmroute::prompt
