#include "net/loop.hpp"

#include <pthread.h>
#include <spdlog/spdlog.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

namespace warmroute::net {
namespace {

namespace asio = boost::asio;

thread_local Loop* current_loop = nullptr;

// An exception is our own bug or a failed allocation. It ends one task, not the process.
void report(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    spdlog::error("internal error: {}", error.what());
  }
}

}  // namespace

Loop::Loop(const std::string& thread_name)
    : context_(std::make_unique<asio::io_context>(1)), thread_([this, name = thread_name.substr(0, 15)] {
        pthread_setname_np(pthread_self(), name.c_str());
        current_loop = this;
        const auto keep_running = asio::make_work_guard(*context_);
        context_->run();
      }) {}

Loop::~Loop() { stop(); }

void Loop::spawn(Task<> task) { asio::co_spawn(*context_, std::move(task), report); }

void Loop::post(std::function<void()> work) { asio::post(*context_, std::move(work)); }

void Loop::stop() {
  context_->stop();
  if (thread_.joinable()) thread_.join();
}

Loop& Loop::current() { return *current_loop; }

void spawn(Task<> task) { Loop::current().spawn(std::move(task)); }

Task<> sleep_until(Time time) {
  asio::steady_timer timer(Loop::current().context(), time);
  co_await timer.async_wait(asio::use_awaitable);
}

Task<> sleep_for(Duration duration) { return sleep_until(Clock::now() + duration); }

struct Event::Timer {
  asio::steady_timer timer{Loop::current().context()};
};

Event::Event() = default;
Event::~Event() = default;

void Event::set() {
  set_ = true;
  if (timer_) timer_->timer.cancel();
}

Task<bool> Event::wait(Time deadline) {
  if (set_) co_return true;
  if (!timer_) timer_ = std::make_unique<Timer>();
  timer_->timer.expires_at(deadline);
  boost::system::error_code cancelled;
  co_await timer_->timer.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
  co_return set_;
}

}  // namespace warmroute::net
