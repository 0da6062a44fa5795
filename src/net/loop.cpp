#include "net/loop.hpp"

#include <pthread.h>
#include <spdlog/spdlog.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace warmroute::net {
namespace {

namespace asio = boost::asio;

thread_local Loop* current_loop = nullptr;

using Alarm = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, asio::io_context::executor_type>;

// Until it expires or is cancelled.
Task<> await_alarm(Alarm& alarm) {
  std::coroutine_handle<> task;
  alarm.async_wait([&task](const boost::system::error_code&) { unpark(task); });
  co_await Park(task);
}

}  // namespace

Loop::Loop(const std::string& thread_name)
    : context_(std::make_unique<asio::io_context>(BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO)),
      thread_([this, name = thread_name.substr(0, 15)] {
        pthread_setname_np(pthread_self(), name.c_str());
        current_loop = this;
        const auto keep_running = asio::make_work_guard(*context_);
        context_->run();
      }) {}

Loop::~Loop() {
  stop();
  spawned_.clear();
}

void Loop::spawn(Task<> task) {
  asio::post(*context_, [this, own = std::move(task)]() mutable {
    const auto place = spawned_.insert(spawned_.end(), std::move(own));
    *place = run_spawned(std::move(*place), place);
    place->start();
  });
}

// An exception is our own bug or a failed allocation. It ends one task, not the process.
Task<> Loop::run_spawned(Task<> task, Spawned::iterator place) {
  try {
    Task<> own = std::move(task);  // so that its parameters end with it
    co_await own;
  } catch (const std::exception& error) {
    spdlog::error("internal error: {}", error.what());
  }
  post([this, place] { spawned_.erase(place); });
}

void Loop::run_aside(std::function<void()> work, std::coroutine_handle<> task) {
  if (!helper_) helper_ = std::make_unique<Loop>("aside");
  helper_->post([this, task, own = std::move(work)] {
    own();
    post(task);
  });
}

void Loop::post(std::function<void()> work) { asio::post(*context_, std::move(work)); }

void Loop::stop() {
  context_->stop();
  if (thread_.joinable()) thread_.join();
  if (helper_) helper_->stop();
}

Loop& Loop::current() { return *current_loop; }

void spawn(Task<> task) { Loop::current().spawn(std::move(task)); }

Task<> sleep_until(Time time) {
  Alarm alarm(Loop::current().context(), time);
  co_await await_alarm(alarm);
}

Task<> sleep_for(Duration duration) { return sleep_until(Clock::now() + duration); }

struct Event::Timer {
  Alarm timer{Loop::current().context()};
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
  co_await await_alarm(timer_->timer);
  co_return set_;
}

}  // namespace warmroute::net
