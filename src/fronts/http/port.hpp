#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "net/loop.hpp"
#include "net/tcp.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::http {

class Clients;
struct Capacity;

// The client port: worker threads, and the connections dealt out to them in turn. It serves until it is destroyed.
class Port {
 public:
  Port(runtime::Runtime& runtime, net::Listener listener, std::uint32_t threads);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  // The steps of a drain. Each returns once the workers have taken it, the last two with the connections still open.
  void end_keep_alive();
  void stop_accepting();
  std::size_t close_idle(Duration grace);
  std::size_t cut_off();

 private:
  struct Thread;
  Task<> accept(net::Listener listener);
  std::size_t on_every_worker(const std::function<void(Clients&)>& step);

  std::shared_ptr<net::Shutter> shutter_;
  std::unique_ptr<Capacity> capacity_;
  std::vector<std::unique_ptr<Thread>> threads_;
};

}  // namespace warmroute::http
