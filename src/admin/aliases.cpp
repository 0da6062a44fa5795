#include "admin/json.hpp"

namespace warmroute::admin {
namespace {

Json share_json(std::uint64_t part, std::uint64_t all) {
  return all == 0 ? Json() : Json(static_cast<double>(part) / static_cast<double>(all));
}

Json version_json(const runtime::Version& version, const runtime::VersionTally& tally) {
  return {{"name", version.label},
          {"model", version.model},
          {"weight", version.weight},
          {"conversations", tally.conversations},
          {"requests", tally.requests},
          {"errors", tally.errors},
          {"first_token_p50_seconds", or_null(tally.first_token.quantile(0.5))},
          {"first_token_p95_seconds", or_null(tally.first_token.quantile(0.95))},
          {"duration_p50_seconds", or_null(tally.duration.quantile(0.5))},
          {"hit_rate", share_json(tally.cached_tokens + tally.estimated_cached_tokens,
                                  tally.checked_tokens + tally.estimated_tokens)},
          {"hit_rate_is_estimated", tally.estimated_tokens > 0}};
}

}  // namespace

Json aliases_json(const runtime::Runtime& runtime) {
  Json aliases = Json::array();
  for (const auto snapshot = runtime.snapshot(); const auto& [name, alias] : snapshot->aliases) {
    Json versions = Json::array();
    bool is_shown = alias.is_declared;
    for (const runtime::Version& version : alias.versions) {
      const runtime::VersionTally tally = runtime.alias_history().tally(name, version);
      is_shown = is_shown || tally.requests > 0;
      versions.push_back(version_json(version, tally));
    }
    if (is_shown) aliases.push_back({{"name", name}, {"versions", std::move(versions)}});
  }
  return aliases;
}

}  // namespace warmroute::admin
