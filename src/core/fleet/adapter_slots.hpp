#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/engine_report.hpp"

namespace warmroute::core {

// Which LoRA adapters an engine has on its GPU. It reports only those in use, and keeps the ones used last.
class AdapterSlots {
 public:
  void read_report(const EngineReport& report) {
    slots_ = std::min(report.adapter_slots.value_or(0), slots_max);
    if (loaded_.size() > slots_) loaded_.resize(slots_);
    for (const std::string& adapter : report.running_adapters) use(adapter);
  }

  void use(std::string_view adapter) {
    if (slots_ == 0) return;
    auto slot = std::ranges::find(loaded_, adapter);
    if (slot == loaded_.end()) {
      if (loaded_.size() < slots_) loaded_.emplace_back();
      slot = loaded_.end() - 1;
      *slot = adapter;
    }
    std::rotate(loaded_.begin(), slot, slot + 1);
  }

  [[nodiscard]] bool known() const { return slots_ > 0; }
  [[nodiscard]] const std::vector<std::string>& loaded() const { return loaded_; }
  [[nodiscard]] bool holds(std::string_view adapter) const {
    return std::ranges::find(loaded_, adapter) != loaded_.end();
  }

 private:
  static constexpr std::uint32_t slots_max = 256;

  std::uint32_t slots_ = 0;
  std::vector<std::string> loaded_;  // the last used first
};

}  // namespace warmroute::core
