#include "base/percent.hpp"

#include <boost/url/encode.hpp>
#include <boost/url/parse_query.hpp>
#include <boost/url/pct_string_view.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>

namespace warmroute {

std::string percent_decoded(std::string_view text) {
  const auto escaped = boost::urls::make_pct_string_view(text);
  return escaped ? escaped->decode() : std::string(text);
}

std::string percent_encoded(std::string_view text, const char* also_kept) {
  return boost::urls::encode(text, boost::urls::unreserved_chars + boost::urls::grammar::lut_chars(also_kept));
}

Query query_of(std::string_view target) {
  const auto mark = target.find('?');
  if (mark == std::string_view::npos || mark + 1 == target.size()) return {};
  // Clients leave characters unescaped that Boost would refuse.
  const std::string escaped = percent_encoded(target.substr(mark + 1), "&=");
  Query query;
  if (const auto parameters = boost::urls::parse_query(escaped)) {
    for (const auto& each : *parameters) {
      query.emplace_back(percent_decoded(each.key.decode()), percent_decoded(each.value.decode()));
    }
  }
  return query;
}

}  // namespace warmroute
