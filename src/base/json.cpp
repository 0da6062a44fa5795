#include "base/json.hpp"

#include <algorithm>
#include <iterator>
#include <string>
#include <vector>

namespace warmroute {
namespace {

// The library's own builder has no bounds, and takes quadratic time for an ordered object's keys.
class JsonBuilder {
 public:
  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(const std::string& value) { return add(value); }
  static bool binary(const Json::binary_t& /*value*/) { return false; }
  static bool parse_error(std::size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) {
    return false;
  }

  bool start_array(std::size_t /*size*/) {
    starts_.push_back(std::ssize(values_));
    return starts_.size() <= json_depth_max;
  }
  bool end_array() {
    return close(
        Json::array_t(std::move_iterator(values_.begin() + starts_.back()), std::move_iterator(values_.end())));
  }

  bool start_object(std::size_t size) { return start_array(size); }
  bool key(const std::string& name) {
    keys_.push_back(name);
    return true;
  }
  bool end_object() {
    const auto count = std::ssize(values_) - starts_.back();
    Json::object_t members;
    members.reserve(static_cast<std::size_t>(count));
    for (auto left = count; left > 0; --left) {
      members.emplace_back(std::move(keys_.end()[-left]), std::move(values_.end()[-left]));
    }
    keys_.erase(keys_.end() - count, keys_.end());
    return close(std::move(members));
  }

  Json take() { return std::move(values_.front()); }

 private:
  bool add(Json value) {
    values_.push_back(std::move(value));
    return ++count_ <= json_values_max;
  }

  bool close(Json container) {
    values_.erase(values_.begin() + starts_.back(), values_.end());
    starts_.pop_back();
    return add(std::move(container));
  }

  // Of the containers that are open.
  std::vector<std::string> keys_;
  std::vector<Json> values_;
  std::vector<std::ptrdiff_t> starts_;
  std::size_t count_ = 0;
};

}  // namespace

Json parse_json(std::string_view text) {
  JsonBuilder builder;
  // The library takes a NUL for the end of the text.
  return text.find('\0') == std::string_view::npos && Json::sax_parse(text, &builder) ? builder.take() : Json();
}

const Json& json_at(const Json& object, std::string_view key) {
  static const Json absent;
  const auto* members = object.get_ptr<const Json::object_t*>();
  if (members == nullptr) return absent;
  const auto found =
      std::ranges::find_if(members->rbegin(), members->rend(), [key](auto& each) { return each.first == key; });
  return found == members->rend() ? absent : found->second;
}

std::span<const Json> json_items(const Json& array) {
  return array.is_array() ? std::span(array.get_ref<const Json::array_t&>()) : std::span<const Json>();
}

}  // namespace warmroute
