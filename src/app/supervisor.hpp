#pragma once

#include "app/gateway.hpp"
#include "app/settings_watch.hpp"
#include "app/stop_signal.hpp"
#include "app/takeover.hpp"
#include "config/load.hpp"
#include "fronts/envoy/picker.hpp"

namespace warmroute::app {

// The main thread's work once the gateway is up: it answers signals, a changed file and a successor.
class Supervisor {
 public:
  // `picker` may be null.
  Supervisor(Gateway& gateway, envoy::Picker* picker, const config::Sources& sources, const StopSignal& signals,
             SettingsWatch watch, Takeover takeover);

  // Returns when the gateway has stopped and drained.
  void run();

 private:
  bool calls_off_takeover();
  void serve();
  void reload(bool asked);
  void accept_a_while();
  void drain();
  void cut_off();
  [[nodiscard]] std::size_t open_picks() const { return picker_ == nullptr ? 0 : picker_->open_calls(); }
  // Waits for a moment, or for a signal, which it returns.
  int next_signal(Duration patience);
  bool notice_successor();
  void step_aside();

  Gateway& gateway_;
  envoy::Picker* picker_;
  const config::Sources& sources_;
  const StopSignal& signals_;
  SettingsWatch watch_;
  Takeover takeover_;
  int interrupts_ = 0;
  bool replaced_ = false;
};

}  // namespace warmroute::app
