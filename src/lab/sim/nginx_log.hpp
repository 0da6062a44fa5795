#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace warmroute::sim {

struct NginxLine {
  enum class Kind : std::uint8_t {
    other,  // no line of nginx's
    request,
    no_body,    // a GET, say
    lost_body,  // a POST whose body nginx did not have in memory
  };

  Kind kind = Kind::other;
  std::string json{};  // {"timestamp":...,"body":{...}}, for a request
};

// A line that nginx has logged with $request_body, in any of its ways of escaping. The text must be padded.
NginxLine read_nginx_line(std::string_view text);

}  // namespace warmroute::sim
