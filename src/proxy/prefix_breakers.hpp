#pragma once

#include <atomic>
#include <memory>
#include <string_view>

#include "base/time.hpp"
#include "prompt/models.hpp"

namespace warmroute::runtime {
class Pool;
}

namespace warmroute::proxy {

// Reads a few requests a second, and warns of a pool whose prompts keep parting early. The workers share one, so that
// they cannot contradict each other.
class PrefixBreakers {
 public:
  PrefixBreakers();
  ~PrefixBreakers();

  // The body must be padded.
  void offer(runtime::Pool& pool, std::string_view body, const prompt::Models& models, Time now) {
    if (now >= next_sample_at_.load(std::memory_order_relaxed)) sample(pool, body, models, now);
  }

 private:
  struct State;
  void sample(runtime::Pool& pool, std::string_view body, const prompt::Models& models, Time now);

  std::atomic<Time> next_sample_at_{Time()};
  std::unique_ptr<State> state_;
};

}  // namespace warmroute::proxy
