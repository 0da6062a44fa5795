#pragma once

#include <string_view>

namespace warmroute {

std::string_view version();

// The optional libraries.
struct Features {
  bool zeromq = false;
  bool redis = false;
  bool grpc = false;
};

Features built_in();

}  // namespace warmroute
