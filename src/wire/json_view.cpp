#include "wire/json_view.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "prompt/json_tree.hpp"
#include "prompt/reader.hpp"
#include "wire/json_text.hpp"

namespace warmroute::wire {
namespace {

// Returns the part of `copy` that is not padding.
std::string_view append_padded(std::string& copy, std::string_view text) {
  const std::size_t size = copy.size() + text.size();
  copy.reserve(size + prompt::padding_bytes);
  return std::string_view(copy.append(text).append(prompt::padding_bytes, ' ')).substr(0, size);
}

}  // namespace

std::optional<std::string> JsonView::text() const {
  if (!json.starts_with('"')) return std::nullopt;
  if (const auto inside = json.substr(1, json.size() - 2); needs_no_escapes(inside)) return std::string(inside);
  const Json value = parse_json(json);
  return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
}

JsonView JsonView::first_item() const { return {prompt::JsonTree().first_item(json)}; }

bool JsonView::for_each(const std::function<void(JsonView item)>& visit) const {
  return is_list() && prompt::JsonTree().visit_items(json, [&visit](std::string_view item) { visit({item}); });
}

JsonObject::JsonObject(std::string_view text) { read(append_padded(copy_, text)); }

JsonObject::JsonObject(JsonView value) { read(value.json); }

void JsonObject::read(std::string_view padded) {
  constexpr std::size_t usual_members = 12;
  members_.reserve(usual_members);
  valid_ = prompt::JsonTree().visit_members(padded, [this](std::string_view key, std::string_view value) {
    auto name = JsonView{{key.data() - 1, key.size() + 2}}.text();  // with its quotes
    if (name) members_.emplace_back(std::move(*name), JsonView{value});
    return name && members_.size() <= prompt::JsonTree::nodes_max;
  });
  if (!valid_) members_.clear();
}

JsonView JsonObject::operator[](std::string_view key) const {
  const auto found =
      std::ranges::find_if(members_.rbegin(), members_.rend(), [key](auto& each) { return each.first == key; });
  return found == members_.rend() ? JsonView() : found->second;
}

bool holds_json_object(std::string_view text) {
  std::string list = "[";
  return JsonView{append_padded(list, text.substr(std::min(text.find('{'), text.size())))}.first_item().is_set();
}

}  // namespace warmroute::wire
