#include "features/prefix_breakers/prefix_breakers.hpp"

#include <atomic>
#include <map>
#include <mutex>

#include "analyze/breaker_watch.hpp"
#include "analyze/prompt_reader.hpp"
#include "pool/pool.hpp"

namespace warmroute::features {
namespace {

// A larger body earns a longer pause, so the cost in a second is bounded.
constexpr Duration pause = 250ms;
constexpr std::size_t bytes_per_pause = std::size_t{128} << 10U;
constexpr std::size_t body_bytes_max = std::size_t{1} << 20U;

std::string warning_about(const std::string& place) {
  if (place.empty()) return {};
  return place +
         " keeps differing early in prompts that are otherwise equal, so the text behind it is computed again; run "
         "\"warmroute analyze\" on a log of request bodies to find the value";
}

// The workers share one, so that they cannot contradict each other.
struct Sampler {
  std::atomic<Time> next_at{Time()};
  std::mutex mutex;
  prompt::JsonTree tree;
  std::map<std::weak_ptr<pool::Pool>, analyze::BreakerWatch, std::owner_less<>> watches;
};

}  // namespace

void sample_for_prefix_breakers(const Request& request) {
  static Sampler sampler;
  const std::size_t bytes = request.body.bytes().size();
  if (request.started_at < sampler.next_at.load(std::memory_order_relaxed)) return;
  if (!request.call->route().generates() || bytes > body_bytes_max) return;
  const std::unique_lock lock(sampler.mutex, std::try_to_lock);
  if (!lock) return;
  sampler.next_at.store(request.started_at + (pause * static_cast<int>(1 + (bytes / bytes_per_pause))),
                        std::memory_order_relaxed);
  prompt::EditedBody body = request.body.edited();
  const auto prompt = analyze::read_prompt(sampler.tree, body.text(), *request.snapshot->directory.traits());
  sampler.tree.trim();
  if (!prompt) return;

  pool::Pool& pool = request.lease().pool();
  std::erase_if(sampler.watches, [](const auto& entry) { return entry.first.expired(); });
  analyze::BreakerWatch& watch = sampler.watches[pool.weak_from_this()];
  const std::string before = watch.place();
  watch.add(*prompt);
  if (watch.place() != before) pool.warnings.set("prefix_breaker", warning_about(watch.place()));
}

}  // namespace warmroute::features
