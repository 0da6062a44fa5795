#include "tasks/question.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>

#include "prompt/escapes.hpp"
#include "prompt/message.hpp"

namespace warmroute::tasks {
namespace {

using prompt::Kind;
using prompt::Node;

constexpr std::size_t turns_max = 3;
// An instruction stands before or after what was pasted. Both ends together fit a small embeddings model.
constexpr std::size_t end_bytes = 400;
constexpr std::uint32_t usual_output_tokens = 256;

constexpr auto length_keys = prompt::keys("max_tokens", "max_completion_tokens", "max_output_tokens");
constexpr auto question_keys = prompt::join(prompt::keys("messages", "input", "prompt"), length_keys);

std::string ends_of(std::string text) {
  if (text.size() <= (2 * end_bytes) + 1) return text;
  return text.substr(0, end_bytes) + '\n' + text.substr(text.size() - end_bytes);
}

// Tool results and media have no text here.
void add_turn(const Node& content, std::vector<std::string>& turns) {
  std::string text;
  prompt::for_each_part(content, [&](const Node& part) {
    const Node& own = prompt::text_of(part);
    if (own.kind != Kind::string || own.empty()) return;
    if (!text.empty()) text += '\n';
    text = ends_of(text + prompt::unescaped(own.text));
  });
  if (!text.empty()) turns.push_back(std::move(text));
}

}  // namespace

Question read_question(std::string_view body) {
  Question question{.output_tokens = usual_output_tokens};
  prompt::JsonTree tree;
  if (!tree.parse(body, question_keys)) return question;
  for (const std::string_view key : length_keys) {
    const std::string_view text = tree[key].text;
    std::uint32_t limit = 0;
    std::from_chars(text.data(), text.data() + text.size(), limit);
    if (limit > 0) question.output_tokens = std::min(question.output_tokens, limit);
  }
  const Node& input = prompt::either(tree["messages"], prompt::either(tree["input"], tree["prompt"]));
  std::vector<const Node*> contents;
  prompt::for_each_part(input, [&](const Node& item) {
    if (item.kind == Kind::string) contents.push_back(&item);
    if (item["role"].text == "user") contents.push_back(&item["content"]);
  });
  for (auto next = contents.rbegin(); next != contents.rend() && question.turns.size() < turns_max; ++next) {
    add_turn(**next, question.turns);
  }
  return question;
}

}  // namespace warmroute::tasks
