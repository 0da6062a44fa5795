#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "config/routers.hpp"
#include "core/forecast.hpp"

namespace warmroute::tasks {

// A model that could serve a request.
struct Offer {
  std::string_view model;
  std::string_view reason;  // why it is among the offers; a literal
  core::Forecast forecast{};
  std::uint32_t prompt_bytes = 0;
};

// Puts the best first. Equals keep their order.
void rank(std::span<Offer> offers, config::Preference preference, std::span<const config::Price> prices,
          std::uint32_t output_tokens);

// Drops the models that nobody serves, and moves back those that are full or down.
void put_ready_first(std::vector<Offer>& offers);

}  // namespace warmroute::tasks
