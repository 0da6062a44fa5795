#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/address.hpp"
#include "base/result.hpp"

namespace warmroute::emulator {

// One replica's ZeroMQ sockets for KV events. No call blocks.
class Publisher {
 public:
  // Fails if an address cannot be bound, or the build has no ZeroMQ.
  static Result<std::shared_ptr<Publisher>> open(const HostPort& events, const std::optional<HostPort>& replay);

  virtual ~Publisher() = default;

  virtual void publish(std::string batch) = 0;
  // Serves the requests that wait on the replay socket.
  virtual void answer_replays() = 0;
  // The bound addresses, for the log.
  [[nodiscard]] virtual std::string describe() const = 0;
};

}  // namespace warmroute::emulator
