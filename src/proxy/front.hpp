#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "net/loop.hpp"
#include "net/tcp.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::proxy {

class Worker;

// The client port: worker threads, and the connections dealt out to them in turn. It serves until it is destroyed.
class Front {
 public:
  Front(runtime::Runtime& runtime, net::Listener listener, std::uint32_t threads);
  Front(const Front&) = delete;
  Front& operator=(const Front&) = delete;
  ~Front();

 private:
  struct Thread;
  net::Task<> accept(net::Listener listener);

  std::vector<std::unique_ptr<Thread>> threads_;
};

}  // namespace warmroute::proxy
