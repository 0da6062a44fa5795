#pragma once

#include <cstdint>

#include "base/time.hpp"
#include "core/fleet/context_limit.hpp"
#include "core/fleet/work_record.hpp"
#include "core/types.hpp"

namespace warmroute::core {

enum class Probe : std::uint8_t { passed, failed, unreachable };

// Whether one replica should get requests, by its probes and by what became of real ones.
class Health {
 public:
  void probed(Probe probe, Time now);
  // A first token is a sign of life and ends a trial. Only a whole reply clears the record of failures.
  void progressed(Time now);
  void served(Time now);
  void could_not_connect();
  void eject(Time now);
  // Ejects the replica until it shows a sign of life.
  void hangs(Time now);
  // It passes its probes, and would park what it is sent.
  void set_asleep(bool asleep) { asleep_ = asleep; }

  [[nodiscard]] bool passes_probes() const { return probe_passed_; }
  [[nodiscard]] bool alive(Time now) const { return probe_passed_ || now < alive_until_; }
  [[nodiscard]] bool ejected(Time now) const { return hung_ || now < ejected_until_; }
  [[nodiscard]] bool usable(Time now) const { return alive(now) && !ejected(now) && !asleep_; }
  [[nodiscard]] bool asleep() const { return asleep_; }
  // It has given a token or a reply of late.
  [[nodiscard]] bool is_working(Time now) const { return now < alive_until_; }
  // Ejected since its last whole reply, so one more failure will do.
  [[nodiscard]] bool on_probation() const { return ejections_in_a_row_ > 0; }
  // Whether a whole reply or an ejection has come since then.
  [[nodiscard]] bool settled_since(Time time) const { return settled_at_ > time; }
  // Back from an ejection and not yet proven: it gets one request at a time.
  [[nodiscard]] bool on_trial() const { return on_trial_; }
  [[nodiscard]] bool hung() const { return hung_; }
  [[nodiscard]] std::uint32_t ejections() const { return ejections_; }
  // For how long probes have failed with no progress on any request.
  [[nodiscard]] Duration lifeless_for(Time now) const {
    return lifeless_since_ == never ? Duration::zero() : now - lifeless_since_;
  }

  // Of its last ejection.
  struct Ejection {
    Time at;
    Outcome cause = Outcome::errored;  // of its last failed request, or unreachable if it hung
  };
  [[nodiscard]] std::optional<Ejection> last_ejection() const { return last_ejection_; }

  Outcome last_failure = Outcome::errored;
  WorkRecord record;
  ContextLimit context;

 private:
  std::optional<Ejection> last_ejection_;
  bool asleep_ = false;
  bool hung_ = false;
  bool on_trial_ = false;
  Time lifeless_since_ = never;
  std::uint32_t ejections_ = 0;
  bool probe_passed_ = false;
  Time alive_until_ = Time::min();
  Time ejected_until_ = Time::min();
  Time settled_at_ = Time::min();
  std::uint32_t ejections_in_a_row_ = 0;
};

// Why a replica was ejected, for people.
constexpr std::string_view ejection_text(Outcome cause) {
  switch (cause) {
    case Outcome::unreachable: return "its probes fail and it has answered nothing for limits.hang_timeout";
    case Outcome::rejected: return "its requests keep failing with a 4xx, where others serve them";
    case Outcome::busy: return "its requests keep failing with 429 or 503, while it serves none";
    case Outcome::broken: return "its requests keep failing as their connections break or fall silent";
    default: return "its requests keep failing with a 5xx, an error in the reply or no text";
  }
}

}  // namespace warmroute::core
