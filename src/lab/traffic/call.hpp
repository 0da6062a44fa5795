#pragma once

#include <string>
#include <string_view>

#include "base/usage.hpp"
#include "lab/traffic/target.hpp"
#include "net/client_connection.hpp"

namespace warmroute::traffic {

struct CallResult {
  std::string failure;  // empty when the stream was complete
  std::string replica;  // as a warmroute gateway names it
  std::string answer;
  Time first_token;
  Usage usage;
};

// Sends one streamed request and reads its reply to the end. Collecting the answer costs CPU, so it is optional.
Task<CallResult> call(net::Origin& origin, const Target& target, const Request& request, bool collect_answer);

Task<Result<std::string>> fetch_first_model(net::Origin& origin, const Target& target);

}  // namespace warmroute::traffic
