#include "features/tenants/screen.hpp"

#include <algorithm>
#include <array>

#include "apis/apis.hpp"
#include "apis/control_paths.hpp"
#include "config/salts.hpp"
#include "features/tenants/fields.hpp"
#include "prompt/escapes.hpp"

namespace warmroute::features {
namespace {

// They compute no prompt and name nothing stored.
constexpr auto harmless_paths =
    std::to_array<std::string_view>({"/detokenize", "/health", "/models", "/ping", "/tokenize", "/version"});

// Engines take no salt there. A hit would need the very same sound, and no reply tells of one.
constexpr auto audio_form_paths = std::to_array<std::string_view>({"/audio/transcriptions", "/audio/translations"});
constexpr auto other_audio_paths = std::to_array<std::string_view>({"/audio/speech", "/realtime"});

bool is_among(const auto& paths, const net::Head& request) {
  return std::ranges::count(paths, apis::bare_path(request)) > 0;
}

// Servers resolve paths in different ways, so only one that needs no resolving is sure to name the id that we read.
bool names_one_stored_thing(const net::Head& request) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-' ||
           c == '/';
  };
  std::string_view rest = apis::bare_path(request);
  if (rest == "/conversations") return request.method == "POST";
  apis::take_segment(rest);
  return !apis::take_segment(rest).empty() && std::ranges::all_of(request.path(), is_plain);
}

// Whether the gateway knows enough of the route to keep tenants apart on it.
bool is_understood(const net::Head& request, const apis::Route& route) {
  if (route.is_native) return false;
  if (route.name == apis::stored_route.name) return names_one_stored_thing(request);
  if (route.name != apis::Route().name) return true;
  const bool is_model_card = request.method == "GET" && apis::bare_path(request).starts_with("/models/") &&
                             request.path().find_first_of("%\\;") == std::string_view::npos &&
                             request.path().find("..") == std::string_view::npos;
  return is_model_card || is_among(harmless_paths, request) || is_among(audio_form_paths, request) ||
         is_among(other_audio_paths, request);
}

Result<std::optional<prompt::Splice>, wire::Problem> salting(std::string_view body, std::string_view own_salt,
                                                             const config::Tenant& tenant) {
  if (own_salt.empty()) {
    return std::optional(prompt::appending_member(body, body, R"("cache_salt":")" + tenant.cache_salt + '"'));
  }
  if (own_salt != "null" && !own_salt.starts_with('"')) {
    return wire::Problem{400, "invalid_cache_salt", "cache_salt must be a string."};
  }
  std::string text;
  if (own_salt != "null") {
    prompt::JsonTree tree;
    tree.parse(body, std::array{salt_key});
    text = prompt::unescaped(tree[salt_key].text);
  }
  return std::optional(prompt::replacing(own_salt, body, '"' + config::engine_salt(tenant, text) + '"'));
}

}  // namespace

bool computes(const net::Head& request, const apis::Route& route) {
  return route.api != prompt::Api::other || !is_understood(request, route);
}

Result<std::optional<prompt::Splice>, wire::Problem> screen(const net::Head& request, const apis::Route& route,
                                                            std::string_view body, const config::Tenant& tenant,
                                                            std::span<const std::string> allow_paths) {
  const bool understood = is_understood(request, route);
  const bool opened = apis::is_allowed_path(request.path(), allow_paths) && route.name != apis::stored_route.name;
  if (!understood && !opened) {
    return wire::Problem{403, "path_not_allowed",
                         "The gateway cannot keep tenants apart on this path. Use the OpenAI, Anthropic or SageMaker "
                         "routes, or list the path in the gateway's allow_paths setting."};
  }
  if (auto refusal = refuse_headers(request.fields)) return std::move(*refusal);
  if (body.empty()) return std::optional<prompt::Splice>();
  if (is_among(audio_form_paths, request) && !apis::looks_like_json(body)) {
    if (auto refusal = refuse_form(request.fields, body, tenant)) return std::move(*refusal);
    return std::optional<prompt::Splice>();
  }
  const bool may_be_a_file = opened && (!understood || route.api == prompt::Api::bytes) && tenant.models.empty();
  if (may_be_a_file && !apis::looks_like_json(body)) return std::optional<prompt::Splice>();

  const auto own_salt = check_body(body, route, tenant);
  if (!own_salt) return own_salt.error();
  // Containers that take "inputs" have no salt, and may refuse what they do not know.
  const bool needs_salt = computes(request, route) && route.api != prompt::Api::inputs;
  if (!needs_salt && own_salt->empty()) return std::optional<prompt::Splice>();
  return salting(body, *own_salt, tenant);
}

void assign(Fingerprint& prompt, prompt::Api api, const config::Tenant& tenant) {
  prompt.tenant = tenant.id();
  if (prompt.hint != 0) prompt.hint = chain(prompt.tenant, prompt.hint);
  // Every other API's chain begins with the salt in the body.
  if (api != prompt::Api::inputs && api != prompt::Api::bytes) return;
  const Hash cache = hash_bytes(tenant.cache_salt);
  for (Block& block : prompt.blocks) block.hash = chain(cache, block.hash);
}

}  // namespace warmroute::features
