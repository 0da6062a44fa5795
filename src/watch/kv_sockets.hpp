#pragma once

#include <string>
#include <vector>
#include <zmq.hpp>

#include "base/kv_event.hpp"
#include "base/time.hpp"
#include "watch/kv_sequence.hpp"

namespace warmroute::watch {

// The sockets of one feed. They never block, and belong to one thread.
class KvSockets {
 public:
  KvSockets(std::string endpoint, std::string replay_endpoint, KvEventSink& sink);
  ~KvSockets() { close_sockets(); }
  KvSockets(const KvSockets&) = delete;
  KvSockets& operator=(const KvSockets&) = delete;

  // Adds those that serve() waits for.
  void list(std::vector<zmq::pollitem_t>& items);
  // Reads a bounded share of what has come, if `readable`, and does what is due.
  void serve(zmq::context_t& context, bool readable, Time now);

 private:
  void open(zmq::context_t& context);
  void close_sockets();
  void close(Time now);
  void read_monitor(Time now);
  bool read_batch(Time now);
  void follow_sequence(zmq::context_t& context, Time now);

  std::string endpoint_;
  std::string replay_endpoint_;
  KvEventSink* sink_;
  KvSequence sequence_;
  zmq::socket_t monitor_;
  zmq::socket_t live_;
  zmq::socket_t replay_;  // open only during a replay
  bool connected_ = false;
  bool replay_is_silent_ = false;
  Time open_at_{};
  Time replay_deadline_{};
};

}  // namespace warmroute::watch
