#include "net/head.hpp"

#include <ostream>  // Boost 1.81's string_view.hpp uses it without including it

#include <boost/beast/core/string.hpp>
#include <boost/beast/http/rfc7230.hpp>
#include <boost/beast/http/status.hpp>

namespace warmroute::net {
namespace {

std::size_t line_bytes(std::string_view name, std::string_view value) {
  return name.size() + field_separator.size() + value.size() + line_end.size();
}

void write_line(char* out, std::string_view name, std::string_view value) {
  out += name.copy(out, name.size());
  out += field_separator.copy(out, field_separator.size());
  out += value.copy(out, value.size());
  line_end.copy(out, line_end.size());
}

}  // namespace

bool lists_token(std::string_view list, std::string_view token) {
  return boost::beast::http::token_list(list).exists(token);
}

TokenSet::TokenSet(std::string_view list) {
  if (list.empty()) return;
  for (const auto token : boost::beast::http::token_list(list)) sorted_.emplace_back(token);
  std::ranges::sort(sorted_, boost::beast::iless());
}

bool TokenSet::has(std::string_view token) const {
  return std::ranges::binary_search(sorted_, token, boost::beast::iless());
}

void append_field(std::string& lines, std::string_view name, std::string_view value) {
  const std::size_t start = lines.size();
  lines.resize(start + line_bytes(name, value));
  write_line(lines.data() + start, name, value);
}

std::string_view reason_phrase(unsigned status) {
  namespace http = boost::beast::http;
  const auto known = http::int_to_status(status);
  return known == http::status::unknown ? std::string_view() : std::string_view(http::obsolete_reason(known));
}

void Fields::add(std::string_view name, std::string_view value) {
  const auto start = places_.empty() ? 0 : places_.back().offset + (*this)[size() - 1].line.size();
  if (const std::size_t end = start + line_bytes(name, value); end > lines_.size()) lines_.resize(end);
  write_line(lines_.data() + start, name, value);
  places_.push_back({.offset = static_cast<std::uint32_t>(start),
                     .name_size = static_cast<std::uint32_t>(name.size()),
                     .value_size = static_cast<std::uint32_t>(value.size())});
  name_sizes_.add(name);
}

void Fields::clear() {
  name_sizes_ = {};
  places_.clear();
}

std::optional<std::string_view> Fields::find(std::string_view name) const {
  if (!name_sizes_.may_have(name)) return std::nullopt;
  for (std::size_t index = 0; index < size(); ++index) {
    if (places_[index].name_size != name.size()) continue;
    if (const Field field = (*this)[index]; equals_ignoring_case(field.name, name)) return field.value;
  }
  return std::nullopt;
}

}  // namespace warmroute::net
