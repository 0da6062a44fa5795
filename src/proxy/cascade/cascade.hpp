#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "config/cascade.hpp"
#include "proxy/exchange.hpp"

namespace warmroute::proxy {

// A request for "cascade:NAME": the small model's answer if it is sure enough, and otherwise the large model's. Each
// call is an ordinary Exchange, so it is admitted, routed, retried, counted and logged like any other.
class Cascade {
 public:
  [[nodiscard]] static bool is_asked_for(const Fingerprint& prompt, const config::Settings& settings) {
    return !settings.cascades.empty() && prompt.model.starts_with(config::cascade_prefix);
  }

  // `outer` has read the request, and will finish it.
  static net::Task<> serve(Exchange& outer);

 private:
  enum class Verdict : std::uint8_t { confident, unsure, failed, no_logprobs, too_large };

  explicit Cascade(Exchange& outer) : outer_(outer) {}

  [[nodiscard]] std::optional<wire::Problem> find_settings();
  [[nodiscard]] bool is_served(const std::string& model) const;
  // Nothing if the request has ended without one.
  net::Task<std::optional<Verdict>> ask_small_model();
  net::Task<> ask_large_model(Verdict verdict);
  net::Task<> call(net::Replier& replier, net::Body& body);
  // Counts the verdict, and returns the fields that tell it.
  std::string announce(Verdict verdict);

  Exchange& outer_;
  const config::Cascade* settings_ = nullptr;
  std::optional<double> mean_logprob_;
};

}  // namespace warmroute::proxy
