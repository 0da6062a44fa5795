#include "base/version.hpp"

namespace warmroute {

std::string_view version() { return WARMROUTE_VERSION; }

}  // namespace warmroute
