#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/result.hpp"

struct redisContext;

namespace warmroute::watch {

// A blocking connection, for a thread of its own. The only user of hiredis.
class Redis {
 public:
  using Command = std::vector<std::string>;

  struct Reply {
    std::string text;
    std::vector<Reply> items;

    // An empty reply where there is none, so that an odd server can crash nothing.
    const Reply& operator[](std::size_t index) const;
  };

  static Result<Redis> connect(const HostPort& address);

  // In one round trip. After an error, the connection is of no further use.
  Result<std::vector<Reply>> send(std::span<const Command> commands);

 private:
  using Context = std::unique_ptr<redisContext, void (*)(redisContext*)>;

  explicit Redis(Context context) : context_(std::move(context)) {}

  Context context_;
};

}  // namespace warmroute::watch
