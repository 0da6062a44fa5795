#include "proxy/prefix_breakers.hpp"

#include <map>
#include <mutex>

#include "analyze/breaker_watch.hpp"
#include "analyze/prompt_reader.hpp"
#include "runtime/pool.hpp"

namespace warmroute::proxy {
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

}  // namespace

struct PrefixBreakers::State {
  std::mutex mutex;
  prompt::JsonTree tree;
  std::map<std::weak_ptr<runtime::Pool>, analyze::BreakerWatch, std::owner_less<>> watches;
};

PrefixBreakers::PrefixBreakers() : state_(std::make_unique<State>()) {}
PrefixBreakers::~PrefixBreakers() = default;

void PrefixBreakers::sample(runtime::Pool& pool, std::string_view body, const prompt::Models& models, Time now) {
  if (body.size() > body_bytes_max) return;
  const std::unique_lock lock(state_->mutex, std::try_to_lock);
  if (!lock) return;
  next_sample_at_.store(now + (pause * static_cast<int>(1 + (body.size() / bytes_per_pause))),
                        std::memory_order_relaxed);
  const auto prompt = analyze::read_prompt(state_->tree, body, models);
  state_->tree.trim();
  if (!prompt) return;

  std::erase_if(state_->watches, [](const auto& entry) { return entry.first.expired(); });
  analyze::BreakerWatch& watch = state_->watches[pool.weak_from_this()];
  const std::string before = watch.place();
  watch.add(*prompt);
  if (watch.place() != before) pool.set_warning("prefix_breaker", warning_about(watch.place()));
}

}  // namespace warmroute::proxy
