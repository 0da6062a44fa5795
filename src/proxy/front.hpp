#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "net/loop.hpp"
#include "net/tcp.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::proxy {

class Clients;
class Worker;
struct Seats;

// The client port: worker threads, and the connections dealt out to them in turn. It serves until it is destroyed.
class Front {
 public:
  Front(runtime::Runtime& runtime, net::Listener listener, std::uint32_t threads);
  Front(const Front&) = delete;
  Front& operator=(const Front&) = delete;
  ~Front();

  // The steps of a drain. Each returns once the workers have taken it, the last two with the connections still open.
  void end_keep_alive();
  void stop_accepting();
  std::size_t close_idle(Duration grace);
  std::size_t cut_off();

 private:
  struct Thread;
  net::Task<> accept(net::Listener listener);
  std::size_t on_every_worker(const std::function<void(Clients&)>& step);

  std::shared_ptr<net::Shutter> shutter_;
  std::unique_ptr<Seats> seats_;
  std::vector<std::unique_ptr<Thread>> threads_;
};

}  // namespace warmroute::proxy
