#pragma once

#include "prompt/message.hpp"

// A conversation in the order in which its model's template prints it.
namespace warmroute::prompt {

inline constexpr auto conversation_keys = join(keys("tools", "functions", "documents", "tool_choice"),
                                               keys("response_format", "text"), template_keys, media_keys);

inline bool is_system_message(const Node& message) {
  const std::string_view role = message["role"].text;
  return role == "system" || role == "developer";
}

// Behind the messages that count as the system text. Known templates take only one, and print the others as turns.
Node::Iterator end_of_system(const Node& messages, bool has_own_system, const TemplateOrder& order);
// The list's end if there is none.
Node::Iterator last_user_message(const Node& messages);

// Calls the printer's own_system(), definitions() and message(const Node&). The first is for a system text that stands
// outside the list.
template <class Printer>
void print_in_order(const Node& messages, bool has_own_system, const TemplateOrder& order, Printer& printer) {
  using Tools = TemplateOrder::Tools;
  const bool tools_move = order.tools == Tools::before_last_user;
  const Node::Iterator turns = end_of_system(messages, has_own_system, order);
  const Node::Iterator last = tools_move || order.system_in_last_user ? last_user_message(messages) : messages.end();
  const auto print = [&printer](Node::Iterator from, Node::Iterator to) {
    for (; from != to; ++from) printer.message(*from);
  };
  const auto print_system = [&] {
    printer.own_system();
    print(messages.begin(), turns);
  };
  if (order.tools == Tools::first) printer.definitions();
  if (!order.system_in_last_user) print_system();
  if (order.tools != Tools::first && !tools_move) printer.definitions();
  print(turns, last);
  if (tools_move) printer.definitions();
  if (order.system_in_last_user) print_system();
  print(last, messages.end());
}

// Where an API has the parts of a conversation, and how it writes them.
struct Conversation {
  using Add = void (*)(const Node&, BlockBuilder&);

  const Node& messages;
  Add add_message;
  const Node& system = absent;
  Add add_system = nullptr;
};

// With its tools and options. False if the list holds anything but messages.
bool add_conversation(const JsonTree& body, const Conversation& conversation, TemplateOrder order, BlockBuilder& out);

}  // namespace warmroute::prompt
