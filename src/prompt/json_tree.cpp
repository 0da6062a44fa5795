#include "prompt/json_tree.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "base/word_scan.hpp"
#include "prompt/escapes.hpp"
#include "prompt/string_scan.hpp"

namespace warmroute::prompt {
namespace {

constexpr std::size_t kept_bytes_max = std::size_t{8} << 20U;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

constexpr bool is_space(char c) { return c <= ' ' && (c == ' ' || c == '\n' || c == '\r' || c == '\t'); }
constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_in_atom(char c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '.' || c == '-' || c == '+';
}

// Readers ask for dozens of members that a body seldom has, so one bit stands for each that it does have.
constexpr std::uint64_t bit_of(std::string_view key) {
  return std::uint64_t{1} << ((key.size() + (key.empty() ? 0U : static_cast<unsigned char>(key.front()) * 5U)) % 64);
}

}  // namespace

// One pass that checks only the structure. A library would cost more, and refuse bodies that the engines accept.
class JsonTree::Parser {
 public:
  bool parse(std::string_view body, std::span<const std::string_view> wanted) {
    return read_object(body, [&](std::string_view key) {
      return std::ranges::find(wanted, key) != wanted.end() ? add_member(key) : skip_value();
    });
  }

  bool locate(std::string_view object, std::span<const std::string_view> wanted, std::span<std::string_view> values) {
    std::ranges::fill(values, std::string_view());
    return read_object(object, [&](std::string_view key) {
      const std::string_view value = take_value();
      if (value.empty()) return false;
      const auto index = static_cast<std::size_t>(std::ranges::find(wanted, key) - wanted.begin());
      return index == wanted.size() || std::exchange(values[index], value).empty();
    });
  }

  bool visit_members(std::string_view object, const auto& visit) {
    const auto read_value = [&](std::string_view key) {
      const std::string_view value = take_value();
      return !value.empty() && visit(key, value);
    };
    return read_object(object, read_value, /*plain_keys=*/false);
  }

  bool visit_items(std::string_view array, const auto& visit) {
    begin(array);
    if (!take('[')) return false;
    if (take(']')) return true;
    do {
      const std::string_view item = take_value();
      if (item.empty()) return false;
      visit(item);
    } while (take(','));
    return take(']');
  }

  std::string_view first_item(std::string_view array) {
    begin(array);
    return take('[') ? take_value() : std::string_view();
  }

  [[nodiscard]] const Node& member(std::string_view key) const {
    if ((member_bits_ & bit_of(key)) == 0) return absent;
    for (const std::size_t index : members_) {
      if (nodes_[index].key == key) return nodes_[index];
    }
    return absent;
  }

  [[nodiscard]] bool is_huge() const {
    return capacity_bytes_ > kept_bytes_max || nodes_.capacity() * sizeof(Node) > kept_bytes_max;
  }

 private:
  void begin(std::string_view body) {
    nodes_.clear();
    members_.clear();
    member_bits_ = 0;
    if (body.starts_with(byte_order_mark)) body.remove_prefix(byte_order_mark.size());
    at_ = body.data();
    end_ = at_ + body.size();
    body_bytes_ = body.size();
    respelt_bytes_ = 0;
  }

  bool read_object(std::string_view body, const auto& read_value, bool plain_keys = true) {
    begin(body);

    if (!take('{')) return false;
    if (take('}')) return at_end();
    do {
      const auto key = take_key(plain_keys);
      if (!key || !read_value(*key)) return false;
    } while (take(','));
    return take('}') && at_end();
  }

  bool at_end() {
    while (at_ != end_ && is_space(*at_)) ++at_;
    return at_ == end_;
  }

  char peek() { return at_end() ? '\0' : *at_; }

  bool take(char expected) {
    if (peek() != expected) return false;
    ++at_;
    return true;
  }

  std::optional<std::string_view> take_string(bool plainly) {
    if (!take('"')) return std::nullopt;
    // Most are keys, roles and the like.
    std::size_t size = first_quote_or_backslash(at_);
    if (size == word_bytes) size += first_quote_or_backslash(at_ + word_bytes);
    if (at_[size] == '"' && at_ + size < end_) return std::string_view(std::exchange(at_, at_ + size + 1), size);
    const StringEnd found = find_string_end(at_, end_);
    if (found.quote == end_) return std::nullopt;
    const std::string_view json(at_, found.quote);
    at_ = found.quote + 1;
    return plainly && !found.plain ? spell(json) : json;
  }

  std::optional<std::string_view> take_key(bool plainly = true) {
    const auto key = take_string(plainly);
    return key && take(':') ? key : std::nullopt;
  }

  std::string_view take_atom() {
    const char* const start = at_;
    at_ = std::find_if_not(at_, end_, is_in_atom);
    return {start, at_};
  }

  // As it is written. Empty at a fault.
  std::string_view take_value() {
    if (at_end()) return {};
    const char* const start = at_;
    return skip_value() ? std::string_view(start, at_) : std::string_view();
  }

  bool skip_value() {
    const char first = peek();
    if (first == '"') return take_string(false).has_value();
    if (first != '{' && first != '[') return !take_atom().empty();
    ++at_;
    return skip_to_close();
  }

  // Passes the bracket that closes the innermost open container.
  bool skip_to_close() {
    for (std::size_t open = 1; at_ != end_;) {
      if (*at_ == '"') {
        if (!take_string(false)) return false;
        continue;
      }
      const char c = *at_++;
      if (c == '{' || c == '[') ++open;
      if ((c == '}' || c == ']') && --open == 0) return true;
    }
    return false;
  }

  bool add_member(std::string_view key) {
    const std::size_t index = nodes_.size();
    if (!add(key, 1)) return false;
    member_bits_ |= bit_of(key);
    const auto earlier = std::ranges::find(members_, key, [this](std::size_t at) { return nodes_[at].key; });
    if (earlier == members_.end()) {
      members_.push_back(index);
    } else if (nodes_[index].descendants > 0) {
      *earlier = index;
    } else {  // reusing the node keeps a million duplicates within bounds
      nodes_[*earlier] = nodes_[index];
      nodes_.pop_back();
    }
    return true;
  }

  // NOLINTBEGIN(misc-no-recursion): bounded by depth_max
  bool add(std::string_view key, std::size_t depth) {
    const char first = peek();
    if (first == '{' || first == '[') return add_container(key, depth);
    if (first == '"') {
      const auto text = take_string(true);
      if (text) push(key, *text, Kind::string);
      return text.has_value();
    }
    const auto atom = take_atom();
    if (atom.empty()) return false;
    const bool is_null = atom == "null";
    push(key, is_null ? std::string_view() : atom, is_null ? Kind::null : Kind::atom);
    return true;
  }

  bool add_container(std::string_view key, std::size_t depth) {
    const char* const start = at_++;
    const bool is_object = *start == '{';
    if (depth >= depth_max || is_full() || (!is_object && is_digit(peek()))) return add_raw(key, start);
    const std::size_t index = nodes_.size();
    push(key, {}, is_object ? Kind::object : Kind::array);
    const bool ok = add_children(is_object, depth);
    nodes_[index].descendants = static_cast<std::uint32_t>(nodes_.size() - index - 1);
    return ok;
  }

  // Once the tree is full, the remaining children become one raw node.
  bool add_children(bool is_object, std::size_t depth) {
    const char close = is_object ? '}' : ']';
    if (take(close)) return true;
    do {
      if (is_full()) return add_raw({}, at_);
      const auto key = is_object ? take_key() : std::string_view();
      if (!key || !add(*key, depth + 1)) return false;
    } while (take(','));
    return take(close);
  }
  // NOLINTEND(misc-no-recursion)

  bool add_raw(std::string_view key, const char* start) {
    if (!skip_to_close()) return false;
    push(key, {start, at_}, Kind::raw);
    return true;
  }

  void push(std::string_view key, std::string_view text, Kind kind) {
    Node& node = nodes_.emplace_back();
    node.key = key;
    node.text = text;
    node.kind = kind;
  }

  [[nodiscard]] bool is_full() const { return nodes_.size() >= nodes_max; }

  std::string_view spell(std::string_view json) {
    // Doubles, because a conversation's every turn is a little longer than the last. Pages never written cost nothing.
    if (capacity_bytes_ < body_bytes_) {
      capacity_bytes_ = std::bit_ceil(body_bytes_);
      respelt_ = std::make_unique_for_overwrite<char[]>(capacity_bytes_);  // NOLINT(*-avoid-c-arrays)
    }
    char* const out = respelt_.get() + respelt_bytes_;
    const std::string_view text = plain_spelling(json, out);
    if (text.data() == out) respelt_bytes_ += text.size();
    return text;
  }

  const char* at_ = nullptr;
  const char* end_ = nullptr;
  std::size_t body_bytes_ = 0;
  std::unique_ptr<char[]> respelt_;  // NOLINT(*-avoid-c-arrays): a vector would write to every page
  std::size_t respelt_bytes_ = 0;
  std::size_t capacity_bytes_ = 0;
  std::vector<Node> nodes_;
  std::vector<std::size_t> members_;  // where the top-level members are in nodes_
  std::uint64_t member_bits_ = 0;
};

JsonTree::JsonTree() : parser_(std::make_unique<Parser>()) {}
JsonTree::JsonTree(JsonTree&&) noexcept = default;
JsonTree& JsonTree::operator=(JsonTree&&) noexcept = default;
JsonTree::~JsonTree() = default;

bool JsonTree::parse(std::string_view body, std::span<const std::string_view> wanted) {
  return parser_->parse(body, wanted);
}

bool JsonTree::locate(std::string_view object, std::span<const std::string_view> wanted,
                      std::span<std::string_view> values) {
  return parser_->locate(object, wanted, values);
}

bool JsonTree::visit_members(std::string_view object,
                             const std::function<bool(std::string_view key, std::string_view value)>& visit) {
  return parser_->visit_members(object, visit);
}

bool JsonTree::visit_items(std::string_view array, const std::function<void(std::string_view item)>& visit) {
  return parser_->visit_items(array, visit);
}

std::string_view JsonTree::first_item(std::string_view array) { return parser_->first_item(array); }

const Node& JsonTree::operator[](std::string_view key) const { return parser_->member(key); }

void JsonTree::trim() {
  if (parser_->is_huge()) parser_ = std::make_unique<Parser>();
}

}  // namespace warmroute::prompt
