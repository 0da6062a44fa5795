#pragma once

#include <span>

#include "engines/kind.hpp"
#include "watch/prober.hpp"
#include "wire/model_list.hpp"

namespace warmroute::watch {

// Finds out which kind of engine a replica is, its release and its settings.
class EngineProbe {
 public:
  // With the models that it has just listed. Each process is asked until it has answered once.
  Task<> identify(Prober& prober, std::span<const wire::ModelEntry> models);

  [[nodiscard]] const engines::Identity& identity() const { return identity_; }

 private:
  Task<bool> ask_as(const engines::Kind& kind, Prober& prober);

  engines::Identity identity_;
  std::string owner_;
  bool answered_ = false;
  std::uint64_t lost_connections_ = 0;
};

}  // namespace warmroute::watch
