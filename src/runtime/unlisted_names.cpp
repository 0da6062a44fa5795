#include "runtime/unlisted_names.hpp"

#include "telemetry/log.hpp"

namespace warmroute::runtime {
namespace {

constexpr Duration unlisted_warning_lifetime = 10min;
constexpr std::string_view unlisted_name_advice =
    "clients send a model name that no replica lists, which gets 503 if the gateway starts while a replica is down or "
    "loading; give the engines that name with --alias or --served-model-name, or have clients use one from /v1/models";

Hash meaning_of(std::string_view name, std::string_view model) { return chain(hash_bytes(name), hash_bytes(model)); }

}  // namespace

void UnlistedNames::note(std::string_view name, std::string_view model, Time now) {
  const Hash meaning = meaning_of(name, model);
  meanings_.at(meaning % meanings_.size()) = meaning;
  if (warn_until_.exchange(now + unlisted_warning_lifetime) > now) return;
  telemetry::log(telemetry::Level::warning, "{}", unlisted_name_advice);
}

bool UnlistedNames::has_meant(std::string_view name, std::string_view model) const {
  const Hash meaning = meaning_of(name, model);
  return meanings_.at(meaning % meanings_.size()) == meaning;
}

std::string_view UnlistedNames::warning(Time now) const {
  return now < warn_until_.load() ? unlisted_name_advice : std::string_view();
}

}  // namespace warmroute::runtime
