#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.hpp"

namespace warmroute::net {

enum class Fault : std::uint8_t {
  closed,
  timed_out,
  interrupted,
  unresolved,
  refused,
  unreachable,
  no_descriptors,
  malformed,
  ambiguous_framing,
  head_too_large,
  body_too_large,
  no_memory_for_body,
};

using Status = Result<std::monostate, Fault>;

constexpr std::string_view to_string(Fault fault) {
  switch (fault) {
    case Fault::closed: return "connection closed";
    case Fault::timed_out: return "timed out";
    case Fault::interrupted: return "interrupted";
    case Fault::unresolved: return "host name not found";
    case Fault::refused: return "connection refused";
    case Fault::unreachable: return "host unreachable";
    case Fault::no_descriptors: return "out of file descriptors";
    case Fault::malformed: return "not valid HTTP/1.1";
    case Fault::ambiguous_framing: return "ambiguous Transfer-Encoding or Content-Length";
    case Fault::head_too_large: return "headers too large";
    case Fault::body_too_large: return "body too large";
    case Fault::no_memory_for_body: return "too many bodies held";
  }
  return "";
}

}  // namespace warmroute::net
