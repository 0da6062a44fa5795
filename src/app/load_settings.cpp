#include "app/load_settings.hpp"

#include "net/tls_context.hpp"

namespace warmroute::app {

Result<config::Settings> load_settings(const config::Sources& sources) {
  auto settings = config::load(sources);
  if (!settings) return settings;

  std::string mistakes;
  const auto try_files = [&](const std::string& place, net::TlsRole role, const TlsSettings& tls) {
    if (tls.cert_file.empty() && tls.ca_file.empty()) return;
    const auto loaded = net::TlsContext(role).refresh(tls);
    if (!loaded) mistakes += (mistakes.empty() ? "" : "\n") + place + ": " + loaded.error().message;
  };
  try_files("tls", net::TlsRole::server, settings->tls);
  try_files("admin_tls", net::TlsRole::server, settings->admin_tls);
  try_files("shared_state.tls", net::TlsRole::client, settings->shared_state.tls);
  for (const auto& pool : settings->pools) try_files("tls of pool " + pool.name, net::TlsRole::client, pool.tls);
  if (mistakes.empty()) return settings;
  for (const auto& line : settings->advice) mistakes += "\n" + line;  // it may be the cause
  return Error{mistakes};
}

}  // namespace warmroute::app
