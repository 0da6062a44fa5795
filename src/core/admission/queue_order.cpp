#include "core/admission/queue_order.hpp"

#include <algorithm>

namespace warmroute::core {

void QueueOrder::admit_waiting(Dispatcher& dispatcher, Time now) {
  std::vector<std::string_view> full_models;
  for (auto next = queue_.entries().begin(); next != queue_.entries().end();) {
    const auto& [ticket, entry] = *next++;
    if (std::ranges::find(full_models, entry.prompt.model) != full_models.end()) continue;
    const auto availability = dispatcher.gather_for(ticket, now);
    if (availability != Availability::full) {
      dispatcher.end_wait(ticket, availability, now);
    } else if (dispatcher.is_ordinary(ticket)) {
      if (fleet_.serving(entry.prompt).size() == fleet_.active().size()) return;
      full_models.emplace_back(entry.prompt.model);
    }
  }
}

}  // namespace warmroute::core
