#pragma once

#include <functional>
#include <list>
#include <memory>
#include <string>
#include <thread>

#include "base/task.hpp"
#include "base/time.hpp"

namespace boost::asio {
class io_context;
}

namespace warmroute::net {

// An event loop on a thread of its own. Everything in net/ belongs to the loop on which it was made.
class Loop {
 public:
  explicit Loop(const std::string& thread_name);
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;
  // Stops, then destroys the tasks that have not ended: whatever they refer to must outlive the loop.
  ~Loop();

  // These three may be called from any other thread.
  void spawn(Task<> task);
  void post(std::function<void()> work);
  void stop();  // returns once the thread has ended

  // On the loop: has a helper thread do `work`, and then resumes `task` here. See net/aside.hpp.
  void run_aside(std::function<void()> work, std::coroutine_handle<> task);

  static Loop& current();
  boost::asio::io_context& context() { return *context_; }

 private:
  using Spawned = std::list<Task<>>;

  Task<> run_spawned(Task<> task, Spawned::iterator place);

  std::unique_ptr<boost::asio::io_context> context_;
  Spawned spawned_;
  std::unique_ptr<Loop> helper_;  // started on demand
  std::thread thread_;
};

// Starts a task beside the current one.
void spawn(Task<> task);

Task<> sleep_until(Time time);
Task<> sleep_for(Duration duration);

// Wakes tasks on the same loop. It stays set until it is reset.
class Event {
 public:
  Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void set();
  void reset() { set_ = false; }

  // False if the deadline came first. One task waits at a time.
  Task<bool> wait(Time deadline = never);

 private:
  struct Timer;
  std::unique_ptr<Timer> timer_;
  bool set_ = false;
};

}  // namespace warmroute::net
