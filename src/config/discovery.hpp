#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/address.hpp"

namespace warmroute::config {

enum class Scheme : std::uint8_t { http, https };

// The public names, in the order of Scheme.
inline constexpr std::array<std::string_view, 2> scheme_names{"http", "https"};

struct KubernetesService {
  std::string name;        // empty for none
  std::string name_space;  // empty for the gateway's own
  std::string port;        // a name or a number; empty for the only one
  Scheme scheme = Scheme::http;
  std::string role_label{};  // empty for none

  bool operator==(const KubernetesService&) const = default;
};

struct KubernetesApi {
  Url server;  // no host outside a pod, unless it was given
  std::string token_file = "/var/run/secrets/kubernetes.io/serviceaccount/token";
  std::string ca_file = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";

  bool operator==(const KubernetesApi&) const = default;
};

// "Service llm/chat" or "DNS name chat.internal", whichever is set.
std::string describe_source(const KubernetesService& service, const Url& dns);

}  // namespace warmroute::config
