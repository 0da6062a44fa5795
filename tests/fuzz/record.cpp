#include "runtime/kept/record.hpp"

#include <sstream>
#include <tuple>

#include "base/hash.hpp"
#include "target.hpp"

using namespace warmroute;

void fuzz(std::string_view input) {
  std::ignore = runtime::record_in(input);
  // With a true checksum, which no fuzzer would guess.
  std::ostringstream checked;
  checked << std::hex << hash_bytes(input) << ' ' << input;
  const auto record = runtime::record_in(checked.str());
  if (!record) return;
  std::string line = runtime::line_of(*record);
  line.pop_back();
  require(runtime::record_in(line) == record);
}
