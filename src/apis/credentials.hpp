#pragma once

#include <optional>
#include <string_view>

#include "base/result.hpp"
#include "config/settings.hpp"
#include "net/head.hpp"
#include "wire/error_body.hpp"

namespace warmroute::apis {

// The request's tenant, which is null where there are none. Or why the client is refused, if the settings ask for
// credentials and it has no valid ones. Without the body, a signature that may yet prove right gives no tenant.
Result<const config::Tenant*, wire::Problem> authenticate(const net::Head& request,
                                                          std::optional<std::string_view> body,
                                                          const config::Settings& settings);

// Whether `authenticate` needs the body to be sure.
bool signs_body(const net::Head& request, const config::Settings& settings);
// Whether the head alone proves nothing, since anybody may name an access key.
bool is_unproven(const net::Head& request, const config::Settings& settings);

bool has_credentials(const net::Head& request);
bool presents_key(const net::Head& request, std::string_view key);

// The one of access_keys that signed the request. Null if none did, or the settings have none.
const AccessKey* verified_signer(const net::Head& request, std::string_view body, const config::Settings& settings);

// Whether the request's credentials are meant for the gateway or for AWS, and so not for an engine.
bool withholds_credentials(const net::Head& request, const config::Settings& settings);

}  // namespace warmroute::apis
