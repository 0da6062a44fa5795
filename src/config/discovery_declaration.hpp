#pragma once

#include "config/discovery.hpp"
#include "config/schema.hpp"

namespace warmroute::config {

Type<KubernetesService> kubernetes_service();
Type<KubernetesApi> kubernetes_api();

// Unless it was given, the API server is the one that Kubernetes names to every pod.
void find_api_server(KubernetesApi& api, const Environment& environment);

}  // namespace warmroute::config
