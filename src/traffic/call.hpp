#pragma once

#include <string>
#include <string_view>

#include "base/usage.hpp"
#include "net/client_connection.hpp"

namespace warmroute::traffic {

struct CallResult {
  std::string failure;  // empty when the stream was complete
  std::string replica;  // as a warmroute gateway names it
  std::string answer;
  Time first_token;
  Usage usage;
};

// Sends one streamed chat request and reads its reply to the end. Collecting the answer costs CPU, so it is optional.
net::Task<CallResult> call_chat(net::Origin& origin, std::string_view body, Duration patience, bool collect_answer);

}  // namespace warmroute::traffic
