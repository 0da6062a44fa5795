#pragma once

#include <mutex>

namespace warmroute::net {

// Lets any thread see whether a connection is still open at both ends, and so whether its server is the same process.
class Witness {
 public:
  explicit Witness(int descriptor) : descriptor_(descriptor) {}

  [[nodiscard]] bool is_alive() const;
  // Before the descriptor is closed, since its number will be used again.
  void retire();

 private:
  mutable std::mutex mutex_;
  int descriptor_;
};

}  // namespace warmroute::net
