#pragma once

#include <string>

namespace warmroute {

// One end of a TLS connection. The files are PEM, and a path is empty for none.
struct TlsSettings {
  std::string cert_file;  // our certificate, followed by its chain
  std::string key_file;
  std::string ca_file;  // who vouches for the peer. Without it, a client trusts the system and a server asks nothing
  bool verify = true;   // for a client

  bool operator==(const TlsSettings&) const = default;
};

}  // namespace warmroute
