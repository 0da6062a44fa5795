#include "watch/template_probe.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "engines/chat_trials.hpp"
#include "net/loop.hpp"
#include "telemetry/log.hpp"
#include "wire/json_text.hpp"

namespace warmroute::watch {
namespace {

constexpr std::size_t templates_max = 256;
constexpr Duration first_template_pause = 5s;
constexpr Duration template_pause_max = 1h;
// Some servers close every connection, which looks like a restart.
constexpr Duration template_recheck_pause = 1min;

// Nothing unless the first is rendered, or if the engine fails on the way.
Task<std::optional<engines::Renderings>> render_trials(Prober& prober, std::string_view target,
                                                       std::string_view model) {
  engines::Renderings renderings;
  for (std::size_t index = 0; index < renderings.size(); ++index) {
    const std::string request = engines::trial_request(static_cast<engines::Trial>(index), model);
    const auto answer = co_await prober.post(target, request);
    if (is_ok(answer)) renderings.at(index) = engines::read_rendering(answer->body);
    if (!answer || renderings.front().empty()) co_return std::nullopt;
  }
  co_return renderings;
}

}  // namespace

Task<TemplateOrder> ask_for_template_order(Prober& prober, const engines::Kind& kind, std::string model) {
  const engines::TemplateQuestion& question = kind.template_question;
  for (const std::string_view target : question.targets) {
    if (question.read_source == nullptr) {
      const auto renderings = co_await render_trials(prober, target, model);
      if (renderings) co_return engines::order_of(*renderings);
    } else {
      const std::string request = R"({"model":)" + wire::json_string(model) + "}";
      const auto answer = co_await prober.post(target, request);
      if (is_ok(answer)) co_return question.read_source(answer->body);
    }
  }
  co_return TemplateOrder();
}

struct TemplateProbe::State {
  struct Known {
    TemplateOrder order;
    Time asked_at;
    Time due_at;
    Duration pause = first_template_pause;  // after the next failure
  };

  State(const pool::Backend& backend, std::function<Task<>()> its_apply)
      : replica(backend.name), prober(backend), apply(std::move(its_apply)) {}

  static Task<> ask(std::shared_ptr<State> state, const engines::Kind* kind, std::vector<std::string> names) {
    for (const std::string& name : names) {
      const TemplateOrder order = co_await ask_for_template_order(state->prober, *kind, name);
      if (!state->apply) break;
      if (!state->note(name, order)) continue;
      co_await state->apply();
      telemetry::log(telemetry::Level::info, "{}: the chat template of {} prints {}", state->replica, name,
                     to_string(order.tools));
    }
    state->asking = false;
  }

  // Whether the order has changed.
  bool note(const std::string& name, const TemplateOrder& order) {
    const auto found = known.find(name);
    if (found == known.end()) return false;
    Known& model = found->second;
    model.asked_at = Clock::now();
    if (order == TemplateOrder()) {
      model.due_at = model.asked_at + model.pause;
      model.pause = std::min(2 * model.pause, template_pause_max);
      return false;
    }
    model.due_at = never;
    return std::exchange(model.order, order) != order;
  }

  std::string replica;
  Prober prober;
  std::function<Task<>()> apply;
  std::map<std::string, Known> known;
  bool asking = false;
};

TemplateProbe::TemplateProbe(const pool::Backend& backend, std::function<Task<>()> apply)
    : state_(std::make_shared<State>(backend, std::move(apply))) {}

TemplateProbe::~TemplateProbe() { state_->apply = nullptr; }

void TemplateProbe::look(const engines::Kind& kind, std::span<const wire::ModelEntry> models,
                         const std::optional<std::vector<std::string>>& loaded) {
  if (state_->asking) return;
  std::map<std::string, State::Known> listed;
  std::vector<std::string> due;
  const bool needs_model = loaded && kind.template_question.read_source == nullptr;
  for (const wire::ModelEntry& model : models) {
    if (model.template_owner() != model.id || kind.template_question.targets.empty()) continue;
    if (listed.size() == templates_max) break;
    const State::Known& known = listed[model.id] = state_->known[model.id];
    const bool can_answer = !needs_model || std::ranges::count(*loaded, model.id) > 0;
    if (can_answer && Clock::now() >= known.due_at) due.push_back(model.id);
  }
  state_->known = std::move(listed);
  if (due.empty()) return;
  state_->asking = true;
  net::spawn(State::ask(state_, &kind, std::move(due)));
}

void TemplateProbe::complete(std::span<wire::ModelEntry> models) const {
  for (wire::ModelEntry& model : models) {
    const auto found = state_->known.find(model.template_owner());
    model.order = found == state_->known.end() ? TemplateOrder() : found->second.order;
  }
}

void TemplateProbe::suspect_restart(bool surely) {
  for (auto& [name, known] : state_->known) {
    if (surely) known.pause = first_template_pause;
    known.due_at =
        surely ? Time() : std::min(known.due_at, known.asked_at + std::max(template_recheck_pause, known.pause));
  }
}

}  // namespace warmroute::watch
