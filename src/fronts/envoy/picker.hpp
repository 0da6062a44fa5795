#pragma once

#include <cstddef>
#include <functional>
#include <memory>

#include "net/tcp.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::envoy {

// The port on which Envoy asks where its requests should go. It serves until it is destroyed.
class Picker {
 public:
  // Exists only with WARMROUTE_GRPC. `is_ready` is called on the picker's threads.
  static Result<std::unique_ptr<Picker>> start(runtime::Runtime& runtime, net::Listener listener,
                                               std::function<bool()> is_ready);

  virtual ~Picker() = default;

  // The steps of a drain.
  virtual void stop_accepting() = 0;
  [[nodiscard]] virtual std::size_t open_calls() const = 0;
  // Ends the open requests with an error.
  virtual void cut_off() = 0;
};

}  // namespace warmroute::envoy
