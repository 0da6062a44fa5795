#include "config/discovery_declaration.hpp"

#include <fmt/core.h>

#include "config/types.hpp"

namespace warmroute::config {

Type<KubernetesService> kubernetes_service() {
  using O = Option<KubernetesService>;
  return block<KubernetesService>(
      "a pool's kubernetes",
      {
          O("service", &KubernetesService::name, kubernetes_name(), "The Service whose pods are the engines")
              .required()
              .with_flag("kubernetes_service"),
          O("namespace", &KubernetesService::name_space, kubernetes_name(),
            "Its namespace; the gateway's own unless given"),
          O("port", &KubernetesService::port, kubernetes_port(),
            "The name of the Service's port, or its number on the pods; the only one unless given"),
          O("scheme", &KubernetesService::scheme, choice<Scheme>(scheme_names), "What the pods speak"),
          O("role_label", &KubernetesService::role_label, label_key(),
            "The pods' label that says prefill or decode, such as llm-d.ai/role"),
      });
}

Type<KubernetesApi> kubernetes_api() {
  using O = Option<KubernetesApi>;
  return block<KubernetesApi>(
      "the Kubernetes API's settings",
      {
          O("api_server", &KubernetesApi::server, url(), "The API server; that of the gateway's pod unless given"),
          O("token_file", &KubernetesApi::token_file, path(), "The bearer token, read anew for each call"),
          O("ca_file", &KubernetesApi::ca_file, path(), "The CAs that vouch for the API server"),
      });
}

void find_api_server(KubernetesApi& api, const Environment& environment) {
  const auto host = environment.find("KUBERNETES_SERVICE_HOST");
  const auto port = environment.find("KUBERNETES_SERVICE_PORT");
  if (!api.server.address.host.empty() || host == environment.end() || port == environment.end()) return;
  const bool is_ipv6 = host->second.find(':') != std::string::npos;
  const auto url = parse_url("https://" + (is_ipv6 ? "[" + host->second + "]" : host->second) + ":" + port->second);
  if (url) api.server = *url;
}

std::string describe_source(const KubernetesService& service, const Url& dns) {
  if (service.name.empty()) return "DNS name " + dns.address.host;
  return fmt::format("Service {}{}{}", service.name_space, service.name_space.empty() ? "" : "/", service.name);
}

}  // namespace warmroute::config
