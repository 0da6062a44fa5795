#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/result.hpp"
#include "net/tls_context.hpp"

namespace warmroute::watch {

// A blocking connection to one server, for a thread of its own. The only user of hiredis.
class Redis {
 public:
  using Command = std::vector<std::string>;

  struct Reply {
    std::string text;
    std::vector<Reply> items;

    // An empty reply where there is none, so that an odd server can crash nothing.
    const Reply& operator[](std::size_t index) const;
  };

  // With `tls`, the server's certificate must be for the address's host, or for `other_name`.
  static Result<Redis> connect(const HostPort& address, const net::TlsContext* tls, const std::string& other_name);

  // In one round trip. After an error, the connection is of no further use, unless one command alone was refused.
  Result<std::vector<Reply>> send(std::span<const Command> commands);
  // The server's words, if the last call failed because it refused a command.
  [[nodiscard]] const std::string& refusal() const { return refusal_; }

 private:
  struct Channel;

  std::shared_ptr<Channel> channel_;
  std::string refusal_;
};

}  // namespace warmroute::watch
