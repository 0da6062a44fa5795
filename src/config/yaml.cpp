#include "config/yaml.hpp"

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <map>
#include <span>
#include <sstream>
#include <utility>

#include "config/spelling.hpp"

namespace warmroute::config {
namespace {

constexpr std::size_t depth_max = 32;
constexpr std::size_t tree_bytes_max = std::size_t{32} << 20U;

Place place_of(const YAML::Mark& mark) { return {.line = mark.line + 1}; }

// Builds the tree from the parser's events, because YAML::Load hides duplicate keys and the cost of aliases.
class TreeBuilder final : public YAML::EventHandler {
 public:
  explicit TreeBuilder(Mistakes& mistakes) : mistakes_(&mistakes) {}

  Node take_root() { return std::move(root_); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a stray comma, yaml-cpp would report empty documents without end.
    if (mark.pos == document_start_.pos) throw YAML::ParserException(mark, "stray punctuation");
    document_start_ = mark;
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    begin(Node::Kind::null, mark, "", anchor);
    end();
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    begin(Node::Kind::scalar, mark, tag, anchor, value);
    end();
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto target = anchors_.find(anchor);
    if (target == anchors_.end()) throw YAML::Exception(mark, "an alias cannot be used inside its own anchor");
    charge(target->second, open_.size(), mark);
    Node copy = target->second;
    copy.place = place_of(mark);
    attach(std::move(copy));
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    begin(Node::Kind::list, mark, tag, anchor);
  }
  void OnSequenceEnd() override { end(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    begin(Node::Kind::map, mark, tag, anchor);
  }
  void OnMapEnd() override { end(); }

 private:
  struct Open {
    Node node;  // a map's children alternate between keys and values until it ends
    YAML::Mark mark;
    YAML::anchor_t anchor;
  };

  void begin(Node::Kind kind, const YAML::Mark& mark, std::string_view tag, YAML::anchor_t anchor,
             const std::string& text = "") {
    if (tag.starts_with('!') && tag != "!") mistakes_->add(place_of(mark), "YAML tags (!name) are not supported");
    Node node{.kind = kind, .place = place_of(mark), .text = text, .quoted = tag == "!"};
    charge(node, open_.size(), mark);
    open_.push_back({.node = std::move(node), .mark = mark, .anchor = anchor});
  }

  void end() {
    auto [node, mark, anchor] = std::move(open_.back());
    open_.pop_back();
    if (node.kind == Node::Kind::map) node.children = pair_up(std::move(node.children));
    if (anchor != YAML::NullAnchor) {
      charge(node, open_.size(), mark);
      anchors_[anchor] = node;
    }
    attach(std::move(node));
  }

  void attach(Node node) {
    if (!open_.empty()) {
      open_.back().node.children.push_back(std::move(node));
    } else if (root_.kind == Node::Kind::null) {
      root_ = std::move(node);
    } else if (node.kind != Node::Kind::null) {
      throw YAML::Exception(document_start_, "a second YAML document starts here; the file must hold only one");
    }
  }

  void charge(const Node& node, std::size_t depth, const YAML::Mark& mark) {
    tree_bytes_ += sizeof(Node) + node.key.size() + node.text.size();
    if (depth > depth_max) throw YAML::Exception(mark, fmt::format("values are nested over {} deep", depth_max));
    if (tree_bytes_ > tree_bytes_max) throw YAML::Exception(mark, "too many values, with aliases expanded");
    for (const auto& child : node.children) charge(child, depth + 1, mark);
  }

  std::vector<Node> pair_up(std::vector<Node> keys_and_values) {
    std::vector<Node> entries;
    std::map<std::string, int> first_lines;
    Node merged{.kind = Node::Kind::list};
    for (std::size_t i = 0; i + 1 < keys_and_values.size(); i += 2) {
      const Node& key = keys_and_values[i];
      Node& value = keys_and_values[i + 1];
      value.key = key.text;
      value.place = key.place;
      if (key.kind != Node::Kind::scalar) {
        mistakes_->add(key.place, "a key must be a plain word");
      } else if (const auto [first, is_new] = first_lines.emplace(key.text, key.place.line); !is_new) {
        mistakes_->add(key.place,
                       fmt::format("duplicate key {}; it is also on line {}", quote(key.text), first->second));
      } else if (key.text == "<<") {
        merged = std::move(value);
      } else {
        entries.push_back(std::move(value));
      }
    }
    for (Node& base : merged.kind == Node::Kind::list ? std::span(merged.children) : std::span(&merged, 1)) {
      inherit(base, first_lines, entries);
    }
    return entries;
  }

  void inherit(Node& base, std::map<std::string, int>& first_lines, std::vector<Node>& entries) {
    if (base.kind != Node::Kind::map) {
      mistakes_->add(base.place, "\"<<\" needs an alias of a block of keys");
      return;
    }
    for (Node& entry : base.children) {
      if (first_lines.emplace(entry.key, entry.place.line).second) entries.push_back(std::move(entry));
    }
  }

  Mistakes* mistakes_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Node> anchors_;
  Node root_;
  YAML::Mark document_start_ = YAML::Mark::null_mark();
  std::size_t tree_bytes_ = 0;
};

// Slips for which the parser's own message is of no help. They are looked for only once it has failed.
std::string_view likely_slip(std::string_view line) {
  const auto content = line.find_first_not_of(" \t");
  if (content == std::string_view::npos || line[content] == '#') return "";
  if (line.find('\t') < content) return "this line is indented with a tab; YAML needs spaces";
  if (line.find("\xC2\xA0") != std::string_view::npos) return "this line has a no-break space; type a plain one";
  if (line.starts_with("```")) return "this line is Markdown, not YAML; remove it";
  if (line.ends_with(": -")) return "a lone dash needs quotes: \"-\"";
  return "";
}

bool report_likely_slips(const std::string& text, Mistakes& mistakes) {
  bool found = false;
  std::istringstream lines(text);
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    if (const auto slip = likely_slip(line); !slip.empty()) {
      mistakes.add({.line = number}, std::string(slip));
      found = true;
    }
  }
  return found;
}

std::string explain(const YAML::ParserException& error) {
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) return "the file ends inside a quoted value; close the quote";
  return fmt::format("not valid YAML ({}); check the indentation, and quote values that hold \": \" or brackets",
                     error.msg);
}

// yaml-cpp decodes the text, but overlooks an unclosed quote before a last line break. So a comment is added.
Result<std::string> with_last_comment(const std::string& text) {
  using namespace std::string_literals;
  if (text.find("\0\0\0"s) == std::string::npos && text.size() % 2 == 0) {
    if (text.starts_with("\xFF\xFE")) return text + "\n\0#\0"s;
    if (text.starts_with("\xFE\xFF")) return text + "\0\n\0#"s;
  }
  if (text.find('\0') != std::string::npos) {
    return Error{"the file holds NUL characters; save it as UTF-8, or as UTF-16 with a byte order mark"};
  }
  std::string whole = text + "\n#";
  if (std::ranges::adjacent_find(whole, [](char c, char next) { return c == '\r' && next != '\n'; }) != whole.end()) {
    return Error{"a line ends in CR alone; save the file with LF or CRLF"};
  }
  return whole;
}

}  // namespace

std::optional<Node> parse_yaml(const std::string& text, Mistakes& mistakes) {
  const auto whole = with_last_comment(text);
  if (!whole) {
    mistakes.add({}, whole.error().message);
    return std::nullopt;
  }
  std::istringstream stream(*whole);
  TreeBuilder builder(mistakes);
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
    return builder.take_root();
  } catch (const YAML::ParserException& error) {
    std::string plain = text;
    std::erase_if(plain, [](char c) { return c == '\r' || c == '\0'; });  // of CRLF and UTF-16
    const auto last_line = static_cast<int>(std::ranges::count(plain, '\n')) + (plain.ends_with('\n') ? 0 : 1);
    if (!report_likely_slips(plain, mistakes)) {
      mistakes.add({.line = std::min(place_of(error.mark).line, last_line)}, explain(error));
    }
  } catch (const YAML::Exception& error) {
    mistakes.add(place_of(error.mark), error.msg);
  }
  return std::nullopt;
}

}  // namespace warmroute::config
