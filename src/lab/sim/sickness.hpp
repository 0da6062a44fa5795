#pragma once

#include "core/failover/judgement.hpp"

namespace warmroute::sim {

// How a replica that does no useful work answers.
struct Sickness {
  core::Evidence reply;
  bool after_a_token = false;
};

}  // namespace warmroute::sim
