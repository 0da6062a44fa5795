#pragma once

#include <exception>
#include <optional>
#include <type_traits>

#include "net/loop.hpp"

namespace warmroute::net {

// Awaiting it gives the result of `work`, which a helper thread does if it is long, so that the loop goes on. The
// loop's other tasks run meanwhile, so the work should only read, and return what it finds.
template <class Work>
class Aside {
 public:
  using Value = std::invoke_result_t<const Work&>;

  explicit Aside(const Work& work, bool is_long = true) : work_(work), is_long_(is_long) {}

  [[nodiscard]] bool await_ready() const { return !is_long_; }

  void await_suspend(std::coroutine_handle<> task) {
    const auto run = [this] {
      try {
        value_.emplace(work_());
      } catch (...) {
        failure_ = std::current_exception();
      }
    };
    Loop::current().run_aside(run, task);
  }

  Value await_resume() {
    if (!is_long_) return work_();
    if (!value_) std::rethrow_exception(failure_);
    return std::move(*value_);
  }

 private:
  const Work& work_;
  bool is_long_;
  std::optional<Value> value_;
  std::exception_ptr failure_;
};

}  // namespace warmroute::net
