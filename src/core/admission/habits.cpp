#include "core/admission/habits.hpp"

#include <cmath>

namespace warmroute::core {
namespace {

constexpr double think_steps_per_doubling = 4;
constexpr std::uint32_t sequels_remembered = 1024;
constexpr double awaited_share = 0.95;
constexpr std::uint32_t sizes_remembered = 256;
constexpr int application_turns_remembered = 64;
constexpr int one_off_openings_per_sequel = 8;

}  // namespace

void Habits::note(const Turn& turn) {
  count_for_application(turn);
  if (!turn.think_time) return;
  const double step = think_steps_per_doubling * std::log2(std::max(1.0, 1000 * to_seconds(*turn.think_time)));
  ++think_times_.at(std::min(static_cast<std::size_t>(step), think_times_.size() - 1));
  usual_bytes_ += (turn.own_bytes() - usual_bytes_) / std::min(++sequels_, sizes_remembered);
  if (sequels_ < sequels_remembered) return;
  sequels_ = 0;
  for (std::uint16_t& count : think_times_) sequels_ += count /= 2;
}

void Habits::count_for_application(const Turn& turn) {
  Application& application = applications_.at(turn.application % applications_.size());
  if (application.key != turn.application) application = {.key = turn.application};
  ++(turn.think_time ? application.sequels : application.openings);
  if (application.openings + application.sequels < application_turns_remembered) return;
  application.openings /= 2;
  application.sequels /= 2;
}

Duration Habits::think_time() const {
  double left = awaited_share * sequels_;
  double steps = 0;
  for (const std::uint16_t count : think_times_) {
    if (left <= 0) break;
    left -= count;
    ++steps;
  }
  return from_seconds(std::exp2(steps / think_steps_per_doubling) / 1000);
}

bool Habits::is_one_off(const Turn& turn) const {
  const Application& application = applications_.at(turn.application % applications_.size());
  return !turn.think_time && application.key == turn.application &&
         application.openings >= one_off_openings_per_sequel * (application.sequels + 1);
}

}  // namespace warmroute::core
