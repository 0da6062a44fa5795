#include "features/aliases/turns.hpp"

#include "prompt/conversation.hpp"
#include "prompt/format.hpp"

namespace warmroute::features {
namespace {

// A text hashes alike as a string and as a list of one part, and wherever a client puts its cache marks.
Hash with_words(Hash hash, const prompt::Node& node) {
  if (node.key == "cache_control" || node.key == "type") return hash;
  if (node.kind == prompt::Kind::string) return chain(hash, hash_bytes(node.text));
  const prompt::Node* last = &node + node.descendants;
  for (const prompt::Node* each = &node + 1; each <= last; ++each) {
    if (each->key == "cache_control") {
      each += each->descendants;
    } else if (each->kind == prompt::Kind::string && each->key != "type") {
      hash = chain(hash, hash_bytes(each->text));
    }
  }
  return hash;
}

bool is_models_own(const prompt::Node& message) {
  const std::string_view type = message["type"].text;
  return message["role"].text == "assistant" || type == "reasoning" || type.ends_with("_call");
}

}  // namespace

std::vector<TurnMark> turn_marks(std::string_view body, Hash scope) {
  prompt::JsonTree tree;
  if (!tree.parse(body, prompt::keys("messages", "input", "system", "instructions"))) return {};
  TurnMark mark{.with_system = with_words(with_words(scope + 1, tree["system"]), tree["instructions"]),
                .without_system = scope};
  std::vector<TurnMark> marks;
  bool awaits_reply = tree["input"].kind == prompt::Kind::string;
  Hash last_turn = 0;
  Hash turn = 0;
  const auto add = [&](Hash words) {
    mark.with_system = chain(mark.with_system, words);
    mark.without_system = chain(mark.without_system, words);
    turn = chain(turn, words);
  };
  const auto end_turn = [&] {
    mark.last_two = marks.empty() ? 0 : chain(chain(scope + 2, last_turn), turn);
    marks.push_back(mark);
    last_turn = std::exchange(turn, 0);
  };
  if (awaits_reply) add(with_words(0, tree["input"]));
  for (const prompt::Node& message : tree[tree["messages"].empty() ? "input" : "messages"]) {
    if (message.kind != prompt::Kind::object) return {};
    if (is_models_own(message)) {
      if (std::exchange(awaits_reply, false)) end_turn();
      continue;
    }
    const Hash words = with_words(with_words(0, message["content"]), message["output"]);
    if (prompt::is_system_message(message)) {
      mark.with_system = chain(mark.with_system, words);
      continue;
    }
    add(words);
    awaits_reply = true;
  }
  if (awaits_reply) end_turn();
  return marks;
}

}  // namespace warmroute::features
