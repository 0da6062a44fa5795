#pragma once

#include "base/random.hpp"
#include "extproc/addresses.hpp"
#include "prompt/reader.hpp"
#include "proxy/prefix_breakers.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::extproc {

// What the requests on one of the picker's threads share.
struct Worker {
  runtime::Runtime& runtime;
  Addresses& addresses;
  proxy::PrefixBreakers& prefix_breakers;
  Random random;
  prompt::Reader reader{};
};

}  // namespace warmroute::extproc
