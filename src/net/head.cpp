#include "net/head.hpp"

#include <ostream>  // Boost 1.81's string_view.hpp uses it without including it

#include <boost/beast/http/rfc7230.hpp>
#include <boost/beast/http/status.hpp>

namespace warmroute::net {
bool lists_token(std::string_view list, std::string_view token) {
  return boost::beast::http::token_list(list).exists(token);
}

void append_field(std::string& lines, std::string_view name, std::string_view value) {
  const std::size_t start = lines.size();
  lines.resize(start + name.size() + field_separator.size() + value.size() + line_end.size());
  char* out = lines.data() + start;
  out += name.copy(out, name.size());
  out += field_separator.copy(out, field_separator.size());
  out += value.copy(out, value.size());
  line_end.copy(out, line_end.size());
}

std::string_view reason_phrase(unsigned status) {
  namespace http = boost::beast::http;
  const auto known = http::int_to_status(status);
  return known == http::status::unknown ? std::string_view() : std::string_view(http::obsolete_reason(known));
}

void Fields::add(std::string_view name, std::string_view value) {
  places_.push_back({.offset = static_cast<std::uint32_t>(lines_.size()),
                     .name_size = static_cast<std::uint32_t>(name.size()),
                     .value_size = static_cast<std::uint32_t>(value.size())});
  append_field(lines_, name, value);
}

void Fields::clear() {
  lines_.clear();
  places_.clear();
}

std::optional<std::string_view> Fields::find(std::string_view name) const {
  for (std::size_t index = 0; index < size(); ++index) {
    if (places_[index].name_size != name.size()) continue;
    if (const Field field = (*this)[index]; equals_ignoring_case(field.name, name)) return field.value;
  }
  return std::nullopt;
}

}  // namespace warmroute::net
