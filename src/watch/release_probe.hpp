#pragma once

#include <span>

#include "watch/prober.hpp"
#include "wire/model_list.hpp"

namespace warmroute::watch {

// Finds a vLLM's or SGLang's release, on which it depends where the engine heeds a cache salt.
class ReleaseProbe {
 public:
  // Adds it to the models that the engine has just listed. Each process is asked until it has answered once.
  net::Task<> complete(Prober& prober, std::span<wire::ModelEntry> models);

 private:
  wire::EngineBuild build_;
  bool answered_ = false;
  std::uint64_t lost_connections_ = 0;
};

}  // namespace warmroute::watch
