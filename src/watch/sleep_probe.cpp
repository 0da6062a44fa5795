#include "watch/sleep_probe.hpp"

#include <fmt/format.h>

#include "wire/engine_report.hpp"

namespace warmroute::watch {
namespace {

struct SleepQuestion {
  std::string_view path;
  std::string_view state;
  std::string_view remedy;
};

// A paused engine also says that it sleeps.
constexpr std::array sleep_questions{SleepQuestion{"/is_paused", "paused or asleep", "/resume or /wake_up"},
                                     SleepQuestion{"/is_sleeping", "asleep", "/wake_up"}};

std::string sleep_advice(std::string_view source, const SleepQuestion& question) {
  return fmt::format("{} says that the engine is {}, so it gets no requests; POST {} to it", source, question.state,
                     question.remedy);
}

}  // namespace

net::Task<std::string> SleepProbe::look(Prober& prober, const EngineReport& report, bool is_vllm) {
  if (report.asleep.value_or(false)) co_return sleep_advice("vllm:engine_sleep_state", sleep_questions.back());
  if (!is_vllm && !report.asleep) co_return "";
  if (std::exchange(lost_connections_, prober.lost_connections()) != prober.lost_connections()) lacks_route_ = {};
  for (std::size_t index = 0; index < sleep_questions.size(); ++index) {
    if (lacks_route_.at(index)) continue;
    const SleepQuestion& question = sleep_questions.at(index);
    const auto answer = co_await prober.get(question.path);
    lacks_route_.at(index) = answer && answer->status / 100 == 4;
    if (is_ok(answer) && wire::read_flag(answer->body, question.path.substr(1))) {
      co_return sleep_advice(question.path, question);
    }
  }
  co_return "";
}

}  // namespace warmroute::watch
