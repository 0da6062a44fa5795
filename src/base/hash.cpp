#include "base/hash.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace warmroute {

Hash hash_bytes(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace warmroute
