#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "config/discovery.hpp"
#include "net/client_connection.hpp"
#include "wire/endpoint_slices.hpp"

namespace warmroute::watch {

struct ApiFailure {
  std::string message;
  bool expired = false;  // 410: the version or page that was asked for is gone, and a new list mends that
};

// The API server's calls for one Service's EndpointSlices. Each call reads the token and the CAs anew, as they rotate.
class SliceApi {
 public:
  SliceApi(config::KubernetesApi api, config::KubernetesService service);

  // `next` is empty for the first page.
  Task<Result<wire::SlicePage, ApiFailure>> list(std::string next);
  // The events are the reply's body, which the server ends after `length`.
  Task<Result<net::Origin::Connection, ApiFailure>> watch(std::string resource_version, Duration length);
  // The value of the service's role_label on one pod; empty if it has none. Nothing if the pod is gone.
  Task<Result<std::optional<std::string>, ApiFailure>> role_of(std::string pod);

  [[nodiscard]] ApiFailure explain(const wire::ApiStatus& status) const;

 private:
  Result<> prepare_call();
  [[nodiscard]] ApiFailure explain(net::Fault fault) const;

  config::KubernetesApi api_;
  config::KubernetesService service_;
  std::shared_ptr<net::TlsContext> tls_;  // null for http://
  net::Origin origin_;
  std::string namespace_;  // these three are set by prepare_call()
  std::string target_;
  std::string fields_;
};

}  // namespace warmroute::watch
