#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "app/command.hpp"
#include "base/address.hpp"
#include "base/result.hpp"
#include "net/loop.hpp"
#include "net/tls_context.hpp"

namespace warmroute::app {

using Json = nlohmann::ordered_json;

// As the flags give them; empty where the environment or the default decides.
struct AdminFlags {
  std::string address;
  std::string ca_file;
};

// Adds --admin and --ca-file.
std::vector<Option> with_admin_options(std::vector<Option> options, AdminFlags& flags);

// How a gateway's admin port is reached.
struct AdminPort {
  Url url;
  std::shared_ptr<net::TlsContext> tls;  // null for http://
  std::string token;                     // empty if there is none
};

Result<AdminPort> admin_port(const AdminFlags& flags);

// Calls a running gateway's admin port.
class AdminClient {
 public:
  explicit AdminClient(AdminPort port);

  // An answer without `expected_key` is taken to come from some other server.
  Result<Json> call(std::string_view method, const std::string& path, std::string_view expected_key);

  [[nodiscard]] unsigned last_status() const { return last_status_; }

 private:
  AdminPort port_;
  std::string fields_;
  unsigned last_status_ = 0;
  net::Loop loop_{"admin-client"};
};

}  // namespace warmroute::app
