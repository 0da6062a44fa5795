#include "base/version.hpp"

namespace warmroute {

std::string_view version() { return WARMROUTE_VERSION; }

Features built_in() { return {.zeromq = WITH_ZEROMQ != 0, .redis = WITH_REDIS != 0, .grpc = WITH_GRPC != 0}; }

}  // namespace warmroute
