#include "net/socket.hpp"

#include <poll.h>

#include <boost/asio/steady_timer.hpp>

#include "net/loop.hpp"
#include "net/readiness.hpp"

namespace warmroute::net {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Timer = asio::basic_waitable_timer<Clock, asio::wait_traits<Clock>, asio::io_context::executor_type>;

// While unread input keeps a socket readable, readiness cannot announce a hang-up, so we look at this interval.
constexpr Duration hangup_poll_interval = 250ms;
constexpr Duration taken_wait_interval = 5ms;

unsigned poll_now(int descriptor, short events) {
  pollfd request{.fd = descriptor, .events = events, .revents = 0};
  return ::poll(&request, 1, 0) > 0 ? request.revents : 0;
}

}  // namespace

class Socket::State : public std::enable_shared_from_this<State> {
 public:
  State(asio::io_context& context, Descriptor descriptor)
      : descriptor_(std::move(descriptor)), readiness_(context, descriptor_.get()), timer_(context) {}

  [[nodiscard]] int descriptor() const { return descriptor_.get(); }
  void note_read(bool has_emptied) { is_empty_ = has_emptied; }
  [[nodiscard]] bool interrupted() const { return interrupted_; }

  Task<Status> wait(Ready ready, Time deadline) {
    if (interrupted_) co_return Fault::interrupted;
    Waiter& waiter = ready == Ready::to_read ? reader_ : writer_;
    if (waiter.task) {  // under TLS, a read may have to write, and a write to read
      co_await sleep_for(taken_wait_interval);
      co_return Clock::now() < deadline ? Status{} : Status(Fault::timed_out);
    }
    waiter.deadline = deadline;
    wake_by(deadline);
    if (ready == Ready::to_read) {
      watch_input();
    } else {
      wants_input_too_ = ready == Ready::to_write_or_read;
      if (wants_input_too_) watch_input();
      readiness_.wait_to_write(output_, shared_from_this());
    }
    co_await Park(waiter.task);
    waiter.deadline = never;
    wants_input_too_ = false;
    if (interrupted_) co_return Fault::interrupted;
    if (std::exchange(waiter.timed_out, false)) co_return Fault::timed_out;
    co_return Status{};
  }

  void end_read_wait() {
    if (!reader_.task) return;
    reader_.timed_out = true;
    readiness_.cancel();
  }

  void interrupt() {
    interrupted_ = true;
    readiness_.cancel();
  }

  void on_hangup(std::function<void()> callback) {
    on_hangup_ = std::move(callback);
    if (on_hangup_) watch_input();
  }

  void hang_up_when(std::function<bool()> has_ended) { has_ended_ = std::move(has_ended); }

  void close() {
    on_hangup_ = nullptr;
    reader_ = writer_ = {};  // their tasks are being destroyed with the loop
    readiness_.close();
    descriptor_ = Descriptor();
    timer_.cancel();
  }

 private:
  struct Waiter {
    std::coroutine_handle<> task;
    Time deadline = never;
    bool timed_out = false;
  };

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
    for (Waiter* waiter : {&reader_, &writer_}) {
      if (waiter->deadline <= Clock::now()) {
        waiter->timed_out = true;
        readiness_.cancel();
      } else {
        wake_by(waiter->deadline);
      }
    }
    if (on_hangup_) watch_input();
  }

  // The reader and the hang-up watch share one wait, which saves system calls on every request.
  void watch_input() {
    if (!input_.is_pending()) readiness_.wait_to_read(input_, shared_from_this(), std::exchange(is_empty_, false));
  }

  void input_arrived() {
    is_empty_ = false;
    if (reader_.task) {
      if (on_hangup_) wake_by(Clock::now() + hangup_poll_interval);
      return unpark(reader_.task);
    }
    if (wants_input_too_) readiness_.cancel();
    if (!on_hangup_) return;
    const unsigned events = poll_now(descriptor(), POLLIN | POLLRDHUP);
    if ((events & ~unsigned{POLLIN}) != 0 || (has_ended_ && has_ended_())) {
      std::exchange(on_hangup_, nullptr)();
    } else if (events == 0 && !interrupted_) {
      watch_input();
    } else {
      wake_by(Clock::now() + hangup_poll_interval);
    }
  }

  void output_has_room() {
    if (writer_.task) unpark(writer_.task);
  }

  Descriptor descriptor_;
  Readiness readiness_;
  Readiness::Wait<State> input_{&State::input_arrived};
  Readiness::Wait<State> output_{&State::output_has_room};
  Timer timer_;
  Waiter reader_;
  Waiter writer_;
  std::function<void()> on_hangup_;
  std::function<bool()> has_ended_;
  Time wake_at_ = never;
  bool interrupted_ = false;
  bool is_empty_ = false;  // by the last read, if no wait has begun since
  bool wants_input_too_ = false;
};

Socket::Socket(Descriptor descriptor)
    : state_(std::make_shared<State>(Loop::current().context(), std::move(descriptor))) {}

Socket::~Socket() {
  if (state_) state_->close();
}

int Socket::descriptor() const { return state_->descriptor(); }

Task<Status> Socket::wait(Ready ready, Time deadline) { return state_->wait(ready, deadline); }

void Socket::end_read_wait() { state_->end_read_wait(); }
void Socket::interrupt() { state_->interrupt(); }

bool Socket::interrupted() const { return state_->interrupted(); }

void Socket::on_hangup(std::function<void()> callback) { state_->on_hangup(std::move(callback)); }

void Socket::hang_up_when(std::function<bool()> has_ended) { state_->hang_up_when(std::move(has_ended)); }

bool Socket::has_input() const { return poll_now(descriptor(), POLLIN) != 0; }

void Socket::note_read(bool has_emptied) { state_->note_read(has_emptied); }

}  // namespace warmroute::net
