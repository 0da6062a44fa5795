#include "prompt/json_tree.hpp"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "prompt/escapes.hpp"
#include "prompt/reader.hpp"

namespace warmroute::prompt {
namespace {

namespace ondemand = simdjson::ondemand;

static_assert(padding_bytes >= simdjson::SIMDJSON_PADDING);

constexpr std::size_t capacity_bytes_min = std::size_t{64} << 10U;
constexpr std::size_t kept_bytes_max = std::size_t{8} << 20U;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

constexpr bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

std::string_view trim_end(std::string_view text) {
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

}  // namespace

class JsonTree::Parser {
 public:
  bool parse(std::string_view body, std::span<const std::string_view> wanted) {
    nodes_.clear();
    members_.clear();
    if (body.starts_with(byte_order_mark)) body.remove_prefix(byte_order_mark.size());
    // Uploads and other bodies that are plainly not JSON must not make the buffers grow.
    const auto* first = std::ranges::find_if_not(body, is_space);
    if (first == body.end() || *first != '{' || !reserve(body.size())) return false;
    body_end_ = body.data() + body.size();
    respelt_end_ = respelt_.get();

    ondemand::object root;
    if (simd_.iterate(body.data(), body.size(), body.size() + padding_bytes).get(document_) ||
        document_.get_object().get(root)) {
      return false;
    }
    for (auto result : root) {
      ondemand::field field;
      if (std::move(result).get(field)) return false;
      const std::string_view key = key_of(field);
      if (std::ranges::find(wanted, key) != wanted.end() && !add_member(key, field.value())) return false;
    }
    // Otherwise something follows the object, or it was closed by a byte of the padding.
    return document_.current_location().error() == simdjson::OUT_OF_BOUNDS;
  }

  [[nodiscard]] const Node& member(std::string_view key) const {
    for (const std::size_t index : members_) {
      if (nodes_[index].key == key) return nodes_[index];
    }
    return absent;
  }

  [[nodiscard]] bool is_huge() const {
    return capacity_bytes_ > kept_bytes_max || nodes_.capacity() * sizeof(Node) > kept_bytes_max;
  }

 private:
  // Doubles, because a conversation's every turn is a little longer than the last. Pages never written cost nothing.
  bool reserve(std::size_t body_bytes) {
    if (body_bytes <= capacity_bytes_) return true;
    const std::size_t bytes =
        body_bytes > kept_bytes_max ? body_bytes : std::bit_ceil(std::max(body_bytes, capacity_bytes_min));
    capacity_bytes_ = 0;
    if (simd_.allocate(bytes)) return false;
    respelt_ = std::make_unique_for_overwrite<char[]>(bytes + padding_bytes);  // NOLINT(*-avoid-c-arrays)
    capacity_bytes_ = bytes;
    return true;
  }

  bool add_member(std::string_view key, ondemand::value value) {
    const std::size_t index = nodes_.size();
    if (!add(key, value, 1)) return false;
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
  bool add(std::string_view key, ondemand::value value, std::size_t depth) {
    std::string_view token = value.raw_json_token();
    // In a body that ends too soon, simdjson takes the padding for a token, of a meaningless length.
    if (token.data() >= body_end_) return false;
    token = trim_end(token);
    switch (token.front()) {
      case '"':
        nodes_.push_back({key, spell(token.substr(1, token.size() - 2)), 0, Kind::string});
        return !value.get_raw_json_string().error();  // left unread, a string before a colon would pass as a key
      case '{':
      case '[': return add_container(key, value, token.data(), depth);
      case '}':
      case ']':
      case ',':
      case ':': return false;
      default: nodes_.push_back(token == "null" ? Node{key} : Node{key, token, 0, Kind::atom}); return true;
    }
  }

  bool add_container(std::string_view key, ondemand::value value, const char* start, std::size_t depth) {
    const bool is_object = *start == '{';
    if (depth >= depth_max || is_full() || (!is_object && starts_with_digit(start + 1))) {
      return is_object ? add_raw(key, value.get_object()) : add_raw(key, value.get_array());
    }
    const std::size_t index = nodes_.size();
    nodes_.push_back({key, {}, 0, is_object ? Kind::object : Kind::array});
    const bool ok = is_object ? add_children(value.get_object(), depth) : add_children(value.get_array(), depth);
    nodes_[index].descendants = static_cast<std::uint32_t>(nodes_.size() - index - 1);
    return ok;
  }

  // Once the tree is full, the remaining children become one raw node.
  template <class Container>
  bool add_children(simdjson::simdjson_result<Container> result, std::size_t depth) {
    Container container;
    if (std::move(result).get(container)) return false;
    const char* rest = nullptr;
    for (auto child : container) {
      std::string_view key;
      ondemand::value value;
      if (!split(std::move(child), key, value)) return false;
      if (!is_full()) {
        if (!add(key, value, depth + 1)) return false;
      } else if (rest == nullptr) {
        rest = value.raw_json_token().data();
      }
    }
    if (rest == nullptr) return true;
    const char* end = nullptr;
    if (document_.current_location().get(end) || end < rest) return false;
    nodes_.push_back({{}, {rest, end}, 0, Kind::raw});
    return true;
  }
  // NOLINTEND(misc-no-recursion)

  template <class Container>
  bool add_raw(std::string_view key, simdjson::simdjson_result<Container> result) {
    Container container;
    std::string_view json;
    if (std::move(result).get(container) || container.raw_json().get(json)) return false;
    nodes_.push_back({key, trim_end(json), 0, Kind::raw});
    return true;
  }

  static bool split(simdjson::simdjson_result<ondemand::value> element, std::string_view& /*key*/,
                    ondemand::value& value) {
    return !std::move(element).get(value);
  }

  bool split(simdjson::simdjson_result<ondemand::field> member, std::string_view& key, ondemand::value& value) {
    ondemand::field field;
    if (std::move(member).get(field)) return false;
    key = key_of(field);
    value = field.value();
    return true;
  }

  [[nodiscard]] bool is_full() const { return nodes_.size() >= nodes_max; }

  [[nodiscard]] bool starts_with_digit(const char* at) const {
    at = std::find_if_not(at, body_end_, is_space);
    return at != body_end_ && *at >= '0' && *at <= '9';
  }

  // simdjson's first pass has already found a closing quote for every string.
  std::string_view key_of(const ondemand::field& field) {
    const char* start = field.key().raw();
    const char* end = start;
    while (*end != '"' && *end != '\\') ++end;
    if (*end == '"') return {start, end};
    while (*end != '"') end += *end == '\\' ? 2 : 1;
    return spell({start, end});
  }

  std::string_view spell(std::string_view json) {
    const std::string_view text = plain_spelling(json, respelt_end_);
    if (text.data() == respelt_end_) respelt_end_ += text.size();
    return text;
  }

  ondemand::parser simd_;
  ondemand::document document_;
  std::size_t capacity_bytes_ = 0;
  const char* body_end_ = nullptr;
  std::unique_ptr<char[]> respelt_;  // NOLINT(*-avoid-c-arrays): a vector would write to every page
  char* respelt_end_ = nullptr;
  std::vector<Node> nodes_;
  std::vector<std::size_t> members_;  // where the top-level members are in nodes_
};

JsonTree::JsonTree() : parser_(std::make_unique<Parser>()) {}
JsonTree::JsonTree(JsonTree&&) noexcept = default;
JsonTree& JsonTree::operator=(JsonTree&&) noexcept = default;
JsonTree::~JsonTree() = default;

bool JsonTree::parse(std::string_view body, std::span<const std::string_view> wanted) {
  return parser_->parse(body, wanted);
}

const Node& JsonTree::operator[](std::string_view key) const { return parser_->member(key); }

void JsonTree::trim() {
  if (parser_->is_huge()) parser_ = std::make_unique<Parser>();
}

}  // namespace warmroute::prompt
