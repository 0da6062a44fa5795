#include "net/socket.hpp"

#include <poll.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <optional>

#include "net/loop.hpp"

namespace warmroute::net {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Watched = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, asio::io_context::executor_type>;

// While unread input keeps a socket readable, readiness cannot announce a hang-up, so we look at this interval.
constexpr Duration hangup_poll_interval = 250ms;

bool poll_now(int descriptor, short events) {
  pollfd request{.fd = descriptor, .events = events, .revents = 0};
  return ::poll(&request, 1, 0) > 0;
}

}  // namespace

class Socket::State : public std::enable_shared_from_this<State> {
 public:
  State(asio::io_context& context, Descriptor descriptor) : watched_(context, descriptor.get()), timer_(context) {
    descriptor.release();
  }

  int descriptor() { return watched_.native_handle(); }
  [[nodiscard]] bool interrupted() const { return interrupted_; }

  Task<Status> wait(Ready ready, Time deadline) {
    if (interrupted_) co_return Fault::interrupted;
    deadline_ = deadline;
    wake_by(deadline);
    if (ready == Ready::to_read) {
      co_await await_input();
    } else {
      wants_input_too_ = ready == Ready::to_write_or_read;
      if (wants_input_too_) watch_input();
      error_code ignored;  // the write that follows reports it
      co_await watched_.async_wait(Watched::wait_write, asio::redirect_error(asio::use_awaitable, ignored));
    }
    deadline_ = never;
    wants_input_too_ = false;
    if (interrupted_) co_return Fault::interrupted;
    if (std::exchange(timed_out_, false)) co_return Fault::timed_out;
    co_return Status{};
  }

  void interrupt() {
    interrupted_ = true;
    end_waits();
  }

  void on_hangup(std::function<void()> callback) {
    on_hangup_ = std::move(callback);
    if (on_hangup_) watch_input();
  }

  void hang_up_when(std::function<bool()> has_ended) { has_ended_ = std::move(has_ended); }

  void close() {
    on_hangup_ = nullptr;
    deadline_ = never;
    error_code ignored;
    watched_.close(ignored);
    timer_.cancel();
  }

 private:
  using Continuation = asio::async_result<asio::use_awaitable_t<>, void()>::handler_type;

  class InputHandler {
   public:
    explicit InputHandler(std::shared_ptr<State> state) : state_(std::move(state)) {}
    InputHandler(InputHandler&&) noexcept = default;
    InputHandler& operator=(InputHandler&&) = delete;
    // A loop that is torn down drops its handlers uncalled. The waiting task owns this state, so it must go too.
    ~InputHandler() {
      if (state_) state_->reader_.reset();
    }

    void operator()(const error_code& /*reported by the read that follows*/) {
      std::exchange(state_, {})->input_arrived();
    }

   private:
    std::shared_ptr<State> state_;
  };

  void end_waits() {
    error_code ignored;
    watched_.cancel(ignored);
  }

  // Deadlines move later with every event. The timer is left alone until it fires, which saves a system call each.
  void wake_by(Time time) {
    if (time >= wake_at_) return;
    wake_at_ = time;
    timer_.expires_at(time);
    timer_.async_wait([self = shared_from_this()](const error_code& cancelled) {
      if (!cancelled) self->wake();
    });
  }

  void wake() {
    wake_at_ = never;
    if (deadline_ <= Clock::now()) {
      timed_out_ = true;
      end_waits();
    } else {
      wake_by(deadline_);
    }
    if (on_hangup_) watch_input();
  }

  Task<> await_input() {
    const auto park = [this](Continuation reader) {
      reader_.emplace(std::move(reader));
      watch_input();
    };
    return asio::async_initiate<const asio::use_awaitable_t<>&, void()>(park, asio::use_awaitable);
  }

  // The reader and the hang-up watch share one wait, which saves system calls on every request.
  void watch_input() {
    if (std::exchange(watching_input_, true)) return;
    watched_.async_wait(Watched::wait_read, InputHandler(shared_from_this()));
  }

  void input_arrived() {
    watching_input_ = false;
    if (reader_) {
      Continuation reader = std::move(*reader_);
      reader_.reset();
      if (on_hangup_) wake_by(Clock::now() + hangup_poll_interval);
      reader();
      return;
    }
    if (wants_input_too_) end_waits();
    if (!on_hangup_) return;
    if (poll_now(descriptor(), POLLRDHUP) || (has_ended_ && has_ended_())) {
      std::exchange(on_hangup_, nullptr)();
    } else {
      wake_by(Clock::now() + hangup_poll_interval);
    }
  }

  Watched watched_;
  Timer timer_;
  std::optional<Continuation> reader_;
  std::function<void()> on_hangup_;
  std::function<bool()> has_ended_;
  Time deadline_ = never;
  Time wake_at_ = never;
  bool timed_out_ = false;
  bool interrupted_ = false;
  bool watching_input_ = false;
  bool wants_input_too_ = false;
};

Socket::Socket(Descriptor descriptor)
    : state_(std::make_shared<State>(Loop::current().context(), std::move(descriptor))) {}

Socket::~Socket() {
  if (state_) state_->close();
}

int Socket::descriptor() const { return state_->descriptor(); }

Task<Status> Socket::wait(Ready ready, Time deadline) { return state_->wait(ready, deadline); }

void Socket::interrupt() { state_->interrupt(); }

bool Socket::interrupted() const { return state_->interrupted(); }

void Socket::on_hangup(std::function<void()> callback) { state_->on_hangup(std::move(callback)); }

void Socket::hang_up_when(std::function<bool()> has_ended) { state_->hang_up_when(std::move(has_ended)); }

bool Socket::has_input() const { return poll_now(descriptor(), POLLIN); }

}  // namespace warmroute::net
