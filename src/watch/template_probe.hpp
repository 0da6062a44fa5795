#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engines/kind.hpp"
#include "watch/prober.hpp"
#include "wire/model_list.hpp"

namespace warmroute::watch {

// Unknown if the engine does not tell. It computes nothing for this.
Task<TemplateOrder> ask_for_template_order(Prober& prober, const engines::Kind& kind, std::string model);

// Finds the order of each of a replica's chat templates, beside its health probes and without delaying them.
class TemplateProbe {
 public:
  // `apply` is called on this loop when an order has changed, and never after the destructor. Its task ends when
  // requests are read by the new order.
  TemplateProbe(const pool::Backend& backend, std::function<Task<>()> apply);
  TemplateProbe(const TemplateProbe&) = delete;
  TemplateProbe& operator=(const TemplateProbe&) = delete;
  ~TemplateProbe();

  // Starts to ask about the models that are due. `loaded` is known for an engine that loads them on demand.
  void look(const engines::Kind& kind, std::span<const wire::ModelEntry> models,
            const std::optional<std::vector<std::string>>& loaded);
  // Writes what is known into the entries.
  void complete(std::span<wire::ModelEntry> models) const;

  // The engine may have restarted with other templates. The old answers stand until there are new ones.
  void suspect_restart(bool surely);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace warmroute::watch
