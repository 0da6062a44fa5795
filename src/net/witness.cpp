#include "net/witness.hpp"

#include <poll.h>

namespace warmroute::net {

bool Witness::is_alive() const {
  const std::scoped_lock lock(mutex_);
  pollfd watched{.fd = descriptor_, .events = POLLRDHUP, .revents = 0};
  return descriptor_ >= 0 && ::poll(&watched, 1, 0) == 0;
}

void Witness::retire() {
  const std::scoped_lock lock(mutex_);
  descriptor_ = -1;
}

}  // namespace warmroute::net
