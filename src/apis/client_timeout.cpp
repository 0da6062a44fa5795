#include "apis/client_timeout.hpp"

#include <algorithm>
#include <charconv>

namespace warmroute::apis {

std::optional<Duration> client_timeout(const Call& call) {
  constexpr double seconds_max = 1e6;
  // OpenAI's and Anthropic's SDKs send these, in seconds.
  for (const std::string_view name : {"x-stainless-read-timeout", "x-stainless-timeout"}) {
    const std::string_view text = call.request().fields.find(name).value_or("");
    double seconds = 0;
    std::from_chars(text.data(), text.data() + text.size(), seconds);
    if (seconds > 0) return from_seconds(std::min(seconds, seconds_max));
  }
  return call.dialect().sdk_timeout;
}

}  // namespace warmroute::apis
