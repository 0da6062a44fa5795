#pragma once

#include <sys/resource.h>

namespace warmroute::app {

// Each stream takes a descriptor or two, and the usual soft limit is 1,024.
inline void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace warmroute::app
