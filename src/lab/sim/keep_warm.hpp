#pragma once

#include <unordered_map>
#include <vector>

#include "lab/sim/engine.hpp"
#include "warming/warmer.hpp"

namespace warmroute::sim {

// The gateway's Warmer, with chunks in place of request bodies.
class KeepWarm {
 public:
  struct Dispatch {
    core::ReplicaId replica = 0;
    Job job;
  };

  explicit KeepWarm(core::Router& router) : warmer_(router) { warmer_.set_automatic(true); }

  static bool owns(JobId job) { return job >= first_job; }

  void note(const Fingerprint& prompt, const std::vector<Chunk>& chunks, Time now);
  std::vector<Dispatch> plan(Time now);
  // Returns the tokens that the engine computed, once the job has been served.
  std::uint32_t read(const JobEvent& event, bool reply_usage, Time now);

 private:
  static constexpr JobId first_job = JobId{1} << 62U;

  struct Open {
    warming::Order order;
    std::uint32_t prompt_tokens = 0;
    std::uint32_t cached_tokens = 0;
  };

  warming::Warmer warmer_;
  std::unordered_map<Hash, std::vector<Chunk>> chunks_;  // by the prefix's last block
  std::unordered_map<JobId, Open> open_;
};

}  // namespace warmroute::sim
