#include "runtime/isolation.hpp"

#include <algorithm>

namespace warmroute::runtime {

bool separates_caches(const config::Settings& settings) {
  return std::ranges::any_of(settings.tenants, [&](const config::Tenant& tenant) {
    return tenant.cache_salt != settings.tenants.front().cache_salt;
  });
}

std::string isolation_trouble(const config::Pool& pool, std::span<const wire::ModelEntry> models) {
  const auto is_owned_by = [models](const std::string& owner) {
    return !models.empty() && models.front().json.find(R"("owned_by":")" + owner + '"') != std::string::npos;
  };
  const std::string effect =
      ", so it cannot isolate tenants: one may get cached tokens from another's prompt. Give each tenant a pool and "
      "models of its own, or put them in one cache_group";
  if (!pool.send_cache_salt) return "the pool has send_cache_salt: false" + effect;
  if (is_owned_by("vllm") || is_owned_by("sglang")) return {};
  if (is_owned_by("llamacpp")) return "llama.cpp has no cache salt" + effect;
  return "the engine does not list its models as vLLM or SGLang do and may ignore cache_salt" + effect;
}

}  // namespace warmroute::runtime
