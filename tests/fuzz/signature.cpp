#include "target.hpp"
#include "wire/sigv4.hpp"

using namespace warmroute;

// No seed is signed with this secret, so nothing may pass.
void fuzz(std::string_view input) {
  const AccessKey keys[] = {{.id = "KEY", .secret = "unknown to the fuzzer"}};
  const std::chrono::sys_seconds now = std::chrono::sys_days(std::chrono::year(2026) / 1 / 1);
  const auto field = [input](std::string_view name) {
    return std::string(name == "x-amz-date" ? input.substr(0, 16) : input);
  };
  require(
      !wire::verify_signature({.method = "POST", .target = input, .authorization = input, .field = field}, keys, now));
  require(!wire::verify_bearer_token(input, keys, now));
}
