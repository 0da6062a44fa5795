#include "prompt/conversation.hpp"

namespace warmroute::prompt {
namespace {

using Tools = TemplateOrder::Tools;

class HashingPrinter {
 public:
  HashingPrinter(const JsonTree& body, const Conversation& conversation, const TemplateOrder& order, BlockBuilder& out)
      : body_(body), conversation_(conversation), out_(out), prints_tools_(order.tools != Tools::omitted) {
    const Node& choice = body["tool_choice"];
    if (choice.empty() || body["tools"].empty()) return;
    const bool none = either(choice["type"], choice).text == "none";
    if (order.heeds_tool_choice) {
      prints_tools_ = prints_tools_ && !none;
      only_ = tool_name(choice);
    } else if (order.tools == Tools::unknown && (none || !tool_name(choice).empty())) {
      out.set_may_skip_cache();
    }
  }

  [[nodiscard]] bool has_tools() const { return prints_tools_ && !body_["tools"].empty(); }
  [[nodiscard]] bool had_only_messages() const { return only_messages_; }

  // Their hash goes before the system text and their size behind it. So the system text counts as shared only with
  // equal tools, and the tools only with an equal system text, which is true whichever of them comes first.
  void hedge_definitions() {
    add_all_definitions();
    hedged_bytes_ = out_.take_back_size();
  }

  void own_system() {
    if (conversation_.system.empty()) return;
    conversation_.add_system(conversation_.system, out_);
    out_.close();
  }

  void definitions() {
    if (hedged_bytes_ == 0) return add_all_definitions();
    out_.mark(hedged_bytes_, hedged_bytes_);
    out_.close();
  }

  void message(const Node& message) {
    only_messages_ = only_messages_ && add_listed_message(message, out_, conversation_.add_message);
  }

 private:
  void add_all_definitions() {
    if (prints_tools_) {
      add_definitions(body_["tools"], out_, only_);
      add_definitions(body_["functions"], out_);
    }
    add_definitions(body_["documents"], out_);
  }

  const JsonTree& body_;
  const Conversation& conversation_;
  BlockBuilder& out_;
  bool prints_tools_;
  std::string_view only_;
  std::uint64_t hedged_bytes_ = 0;
  bool only_messages_ = true;
};

}  // namespace

Node::Iterator end_of_system(const Node& messages, bool has_own_system, const TemplateOrder& order) {
  Node::Iterator end = messages.begin();
  for (bool has_one = has_own_system; end != messages.end() && is_system_message(*end); ++end) {
    if (has_one && order.tools != Tools::unknown) break;
    has_one = true;
  }
  return end;
}

Node::Iterator last_user_message(const Node& messages) {
  Node::Iterator last = messages.end();
  for (const Node& message : messages) {
    // Anthropic's tool results have the user's role, and engines give them the tool's.
    const Node& content = message["content"];
    const bool is_result = content.descendants > 0 && (*content.begin())["type"].text == "tool_result";
    if (message["role"].text == "user" && !is_result) last = {&message};
  }
  return last;
}

bool add_conversation(const JsonTree& body, const Conversation& conversation, TemplateOrder order, BlockBuilder& out) {
  if (!body["chat_template"].empty()) order = {};  // not the one that the engine was asked about
  add_template_options(body, order, out);
  add_media_options(body, out);
  HashingPrinter printer(body, conversation, order, out);
  const Node& messages = conversation.messages;
  const bool has_own_system = !conversation.system.empty();
  if (order.tools == Tools::unknown) {
    if (has_own_system || (messages.descendants > 0 && is_system_message(*messages.begin())))
      printer.hedge_definitions();
  } else if (order.announces_tools && printer.has_tools()) {
    out.mark(hash_bytes("has tools"));
  }
  print_in_order(messages, has_own_system, order, printer);
  return printer.had_only_messages();
}

}  // namespace warmroute::prompt
