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
  tls_untrusted,
  tls_wrong_host,
  tls_expired,
  tls_rejected,
  tls_not_spoken,
  tls_cut_off,
  tls_failed,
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
    case Fault::tls_untrusted: return "its TLS certificate is not trusted; give the CA that signed it";
    case Fault::tls_wrong_host: return "its TLS certificate is for another host than the one in its URL";
    case Fault::tls_expired: return "its TLS certificate has expired or is not valid yet";
    case Fault::tls_rejected: return "it wants a TLS client certificate that it trusts";
    case Fault::tls_not_spoken: return "it does not speak TLS; try http://";
    case Fault::tls_cut_off:
      return "it hung up in the TLS handshake; it may not speak TLS, or want a client certificate";
    case Fault::tls_failed: return "TLS failed; the debug log has OpenSSL's reason";
  }
  return "";
}

}  // namespace warmroute::net
