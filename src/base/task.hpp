#pragma once

#include <coroutine>
#include <cstddef>
#include <exception>
#include <optional>
#include <utility>

namespace warmroute {

// What the promises of all tasks have in common.
struct TaskFrame {
  struct ResumeAwaiter : std::suspend_always {
    template <class Promise>
    std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> ended) const noexcept {
      return ended.promise().awaiter;
    }
  };

  // Each thread reuses the frames that it has freed.
  static void* operator new(std::size_t bytes);
  static void operator delete(void* frame, std::size_t bytes);

  [[nodiscard]] std::suspend_always initial_suspend() const noexcept { return {}; }
  [[nodiscard]] ResumeAwaiter final_suspend() const noexcept { return {}; }
  void unhandled_exception() { failure = std::current_exception(); }

  std::coroutine_handle<> awaiter = std::noop_coroutine();
  std::exception_ptr failure;
};

template <class T>
struct TaskResult : TaskFrame {
  template <class Value = T>
  void return_value(Value&& given) {
    value.emplace(std::forward<Value>(given));
  }
  T take() { return std::move(*value); }

  std::optional<T> value;
};

template <>
struct TaskResult<void> : TaskFrame {
  void return_void() const {}
  void take() const {}
};

// A coroutine that starts when it is awaited. It knows no loop, so the simulator can run it in virtual time. One that
// is awaited in place may take references; one that is spawned takes values.
// g++ 12 destroys aggregate, lambda and ternary temporaries twice inside a co_await expression: name them first.
template <class T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : TaskResult<T> {  // NOLINT(readability-identifier-naming)
    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
  };

  Task(Task&& other) noexcept : frame_(std::exchange(other.frame_, nullptr)) {}
  Task& operator=(Task&& other) noexcept {
    std::swap(frame_, other.frame_);
    return *this;
  }
  ~Task() {
    if (frame_) frame_.destroy();
  }

  // Runs it until it first waits. True if it has ended by then.
  bool start() {
    frame_.resume();
    return frame_.done();
  }

  bool await_ready() { return start(); }
  void await_suspend(std::coroutine_handle<> awaiter) { frame_.promise().awaiter = awaiter; }
  T await_resume() {
    if (frame_.promise().failure) std::rethrow_exception(frame_.promise().failure);
    return frame_.promise().take();
  }

 private:
  explicit Task(std::coroutine_handle<promise_type> frame) : frame_(frame) {}

  std::coroutine_handle<promise_type> frame_;
};

// Awaiting it suspends a task, and leaves its handle in `slot` for whoever is to resume it.
class Park : public std::suspend_always {
 public:
  explicit Park(std::coroutine_handle<>& slot) : slot_(&slot) {}
  void await_suspend(std::coroutine_handle<> task) const { *slot_ = task; }

 private:
  std::coroutine_handle<>* slot_;
};

inline void unpark(std::coroutine_handle<>& slot) { std::exchange(slot, nullptr).resume(); }

}  // namespace warmroute
