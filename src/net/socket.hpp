#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/task.hpp"
#include "base/time.hpp"
#include "net/descriptor.hpp"
#include "net/fault.hpp"

namespace warmroute::net {

// Waits until a non-blocking socket is ready. Waiting apart from reading means that an idle connection holds no
// buffer. One task may wait to read while another waits to write.
class Socket {
 public:
  enum class Ready : std::uint8_t { to_read, to_write, to_write_or_read };

  explicit Socket(Descriptor descriptor);
  Socket(Socket&&) noexcept = default;
  Socket& operator=(Socket&&) = delete;
  ~Socket();

  [[nodiscard]] int descriptor() const;

  // It may end though nothing is ready.
  Task<Status> wait(Ready ready, Time deadline);
  // A read that has left neither data nor an end behind spares the next wait a system call.
  void note_read(bool has_emptied);

  // Has a wait to read, if there is one, time out now.
  void end_read_wait();
  // Ends the wait in progress, and all later ones, with Fault::interrupted.
  void interrupt();
  [[nodiscard]] bool interrupted() const;

  // Calls back once if the peer closes, without consuming input. An empty callback ends the watch.
  void on_hangup(std::function<void()> callback);

  // A layer above may have an end of its own, which the watch then asks about whenever input has come.
  void hang_up_when(std::function<bool()> has_ended);

  [[nodiscard]] bool has_input() const;

 private:
  class State;
  std::shared_ptr<State> state_;  // shared with pending handlers
};

}  // namespace warmroute::net
