#include "tasks/ranking.hpp"

#include <algorithm>

#include "base/fingerprint.hpp"

namespace warmroute::tasks {
namespace {

constexpr double usual_cached_share = 0.1;  // of the price of input
// A model whose speed is unknown is taken to be faster than the others, or it would never be measured.
constexpr double ghost_allowance = 2;

double cost_of(const Offer& offer, std::span<const config::Price> prices, double output_tokens) {
  static const config::Price unpriced{.input = 1};
  const auto found = std::ranges::find(prices, offer.model, &config::Price::model);
  const config::Price& price = found == prices.end() ? unpriced : *found;
  const double cached_price = price.cached_input < 0 ? price.input * usual_cached_share : price.cached_input;
  const double cached_bytes = offer.forecast.cached_bytes;
  const double input = ((offer.prompt_bytes - cached_bytes) * price.input) + (cached_bytes * cached_price);
  return (input / nominal_bytes_per_token) + (output_tokens * price.output);
}

// Stable. Clang warns of the insides of libstdc++ 12's stable_sort, and offers are few.
void sort_offers(std::span<Offer> offers, const auto& key) {
  for (auto next = offers.begin(); next != offers.end(); ++next) {
    std::rotate(std::ranges::upper_bound(offers.begin(), next, key(*next), {}, key), next, next + 1);
  }
}

}  // namespace

void rank(std::span<Offer> offers, config::Preference preference, std::span<const config::Price> prices,
          std::uint32_t output_tokens) {
  if (preference == config::Preference::first) return;
  double best_rate = 0;
  for (const Offer& offer : offers) best_rate = std::max(best_rate, offer.forecast.tokens_per_second);
  const auto burden = [&](const Offer& offer) {
    if (preference == config::Preference::cheapest) return cost_of(offer, prices, output_tokens);
    const double measured = offer.forecast.tokens_per_second;
    const double rate = measured > 0 ? measured : best_rate * ghost_allowance;
    return offer.forecast.first_token_seconds + (rate > 0 ? output_tokens / rate : 0);
  };
  sort_offers(offers, burden);
}

void put_ready_first(std::vector<Offer>& offers) {
  const auto state = [](const Offer& offer) { return offer.forecast.state; };
  std::erase_if(offers, [&](const Offer& offer) { return state(offer) == core::Forecast::State::unserved; });
  sort_offers(offers, state);
}

}  // namespace warmroute::tasks
