#include "app/supervisor.hpp"

#include <csignal>

#include "app/load_settings.hpp"
#include "telemetry/log.hpp"

namespace warmroute::app {
namespace {

using telemetry::Level;

constexpr Duration serving_tick = 100ms;
constexpr Duration draining_tick = 20ms;
// A client that has just had a reply may be about to send again, and would lose that request to our close.
constexpr Duration idle_grace = 1s;
constexpr Duration save_interval = 1min;
constexpr Duration last_words_time = 1s;

bool is_stop_pending() {
  sigset_t pending{};
  sigpending(&pending);
  return sigismember(&pending, SIGINT) == 1 || sigismember(&pending, SIGTERM) == 1;
}

}  // namespace

Supervisor::Supervisor(Gateway& gateway, envoy::Picker* picker, const config::Sources& sources,
                       const StopSignal& signals, SettingsWatch watch, Takeover takeover)
    : gateway_(gateway),
      picker_(picker),
      sources_(sources),
      signals_(signals),
      watch_(std::move(watch)),
      takeover_(std::move(takeover)) {}

void Supervisor::run() {
  if (!calls_off_takeover()) {
    takeover_.release_predecessor();
    serve();
  }
  if (!replaced_) gateway_.begin_stopping(/*replaced=*/false);
  accept_a_while();
  gateway_.front().stop_accepting();
  if (picker_ != nullptr) picker_->stop_accepting();
  takeover_.close_client_ports();
  drain();
  cut_off();
  if (!replaced_) gateway_.save_index();
}

// To release the old process and then stop would leave nobody serving.
bool Supervisor::calls_off_takeover() {
  if (!takeover_.has_predecessor() || !is_stop_pending()) return false;
  telemetry::log_line(Level::info, "stopped while starting, so the running gateway keeps the ports");
  step_aside();
  return true;
}

void Supervisor::serve() {
  for (Time next_save = Clock::now(); !notice_successor();) {
    if (Clock::now() >= next_save) {
      gateway_.save_index();
      next_save = Clock::now() + save_interval;
    }
    const int signal = next_signal(serving_tick);
    if (signal == SIGTERM || signal == SIGINT) return;
    if (signal == SIGHUP || watch_.has_settled_change()) reload(signal == SIGHUP);
  }
}

void Supervisor::reload(bool asked) {
  if (!watch_.can_be_read_again()) {
    gateway_.reload(Error{"the settings came through a pipe, which cannot be read again; give --config a file"});
    return;
  }
  watch_.mark_read();
  auto settings = load_settings(sources_);
  if (asked || !watch_.changed_since_read()) gateway_.reload(std::move(settings));
}

void Supervisor::accept_a_while() {
  if (replaced_ || interrupts_ > 0) return;
  const Duration delay = gateway_.settings()->shutdown_delay;
  telemetry::log(Level::info, "stopping: unready, and accepting for {:g} s more", to_seconds(delay));
  const Time end = Clock::now() + delay;
  while (Clock::now() < end && interrupts_ == 0 && !notice_successor()) next_signal(draining_tick);
}

void Supervisor::drain() {
  const Duration timeout = gateway_.settings()->drain_timeout;
  telemetry::log(Level::info, "stopping: open requests have {:g} s to end{}", to_seconds(timeout),
                 interrupts_ == 1 ? "; Ctrl-C again ends them now" : "");
  const Time end = Clock::now() + timeout;
  while (gateway_.front().close_idle(interrupts_ > 0 ? Duration() : idle_grace) + open_picks() > 0) {
    if (Clock::now() >= end || interrupts_ > 1) return;
    notice_successor();
    next_signal(draining_tick);
  }
}

void Supervisor::cut_off() {
  const auto open = gateway_.front().close_idle({}) + open_picks();
  if (open == 0) return;
  telemetry::log(Level::warning, "stopping: ending the connections that are still open: {}", open);
  const Time end = Clock::now() + last_words_time;
  if (picker_ != nullptr) picker_->cut_off();
  while (Clock::now() < end && gateway_.front().cut_off() + open_picks() > 0) next_signal(draining_tick);
}

int Supervisor::next_signal(Duration patience) {
  const int signal = signals_.next(patience);
  if (signal == SIGINT) ++interrupts_;
  return signal;
}

bool Supervisor::notice_successor() {
  if (!takeover_.has_successor([this] { gateway_.prepare_handover(); })) return false;
  telemetry::log_line(Level::info, "a new gateway has taken over the ports");
  step_aside();
  return true;
}

void Supervisor::step_aside() {
  replaced_ = true;
  gateway_.begin_stopping(/*replaced=*/true);
  takeover_ = {};
}

}  // namespace warmroute::app
