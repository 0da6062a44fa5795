#include "watch/sleep_probe.hpp"

#include <fmt/format.h>

#include <utility>

#include "engines/answers.hpp"

namespace warmroute::watch {
namespace {

std::string sleep_advice(std::string_view source, const engines::SleepQuestion& question) {
  return fmt::format("{} says that the engine is {}, so it gets no requests; POST {} to it", source, question.state,
                     question.remedy);
}

}  // namespace

Task<std::string> SleepProbe::look(Prober& prober, const EngineReport& report, const engines::Kind& kind) {
  if (kind.sleep_questions.empty()) co_return "";
  if (report.asleep.value_or(false)) co_return sleep_advice(kind.sleep_metric, kind.sleep_questions.back());
  if (std::exchange(lost_connections_, prober.lost_connections()) != prober.lost_connections()) missing_paths_.clear();
  for (const engines::SleepQuestion& question : kind.sleep_questions) {
    if (missing_paths_.contains(question.path)) continue;
    const auto answer = co_await prober.get(question.path);
    if (answer && answer->status / 100 == 4) missing_paths_.insert(question.path);
    if (is_ok(answer) && engines::read_flag(answer->body, question.path.substr(1))) {
      co_return sleep_advice(question.path, question);
    }
  }
  co_return "";
}

}  // namespace warmroute::watch
