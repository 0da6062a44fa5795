#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/address.hpp"
#include "base/result.hpp"
#include "net/loop.hpp"

namespace warmroute::app {

using Json = nlohmann::ordered_json;

// The admin token in the environment; empty if there is none.
Result<std::string> admin_token();

// Calls a running gateway's admin port.
class AdminClient {
 public:
  AdminClient(HostPort address, const std::string& token);

  // An answer without `expected_key` is taken to come from some other server.
  Result<Json> call(std::string_view method, const std::string& path, std::string_view expected_key);

  [[nodiscard]] unsigned last_status() const { return last_status_; }

 private:
  HostPort address_;
  std::string fields_;
  unsigned last_status_ = 0;
  net::Loop loop_{"admin-client"};
};

}  // namespace warmroute::app
