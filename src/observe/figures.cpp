#include "observe/figures.hpp"

#include <cmath>

namespace warmroute::observe {
namespace {

constexpr double blur_share = 0.03;

}  // namespace

Misses attribute(const Outlook& outlook, std::uint64_t prompt_tokens, std::uint64_t cached_tokens, double page_tokens) {
  const std::uint64_t cached = std::min(cached_tokens, prompt_tokens);
  if (!outlook.read) return {0, 0, 0, prompt_tokens - cached};
  const auto all = static_cast<double>(prompt_tokens);
  const double shortfall = (outlook.held_there * all) - static_cast<double>(cached);
  const bool blurred =
      shortfall > 0 && shortfall <= std::max(blur_tokens, page_tokens) + (blur_share * static_cast<double>(cached));
  const auto tokens = [&](double share) {
    const double trusted = (share * all) - (blurred ? shortfall : 0);
    return std::clamp<std::uint64_t>(static_cast<std::uint64_t>(std::max(0L, std::lround(trusted))), cached,
                                     prompt_tokens);
  };
  const std::uint64_t seen = tokens(outlook.seen);
  const std::uint64_t anywhere = tokens(outlook.held_anywhere);
  const std::uint64_t there = tokens(outlook.held_there);
  return {prompt_tokens - seen, seen - anywhere, anywhere - there, there - cached};
}

void Figures::operator+=(const Figures& other) {
  const auto add_each = [](auto& sums, const auto& more) {
    std::ranges::transform(sums, more, sums.begin(), std::plus());
  };
  for (const auto count :
       {&Measured::prompt_tokens, &Measured::cached_tokens, &Measured::output_tokens, &Measured::checked_tokens,
        &Measured::warming_requests, &Measured::warming_failures, &Measured::warming_tokens}) {
    measured.*count += other.measured.*count;
  }
  add_each(measured.missed_tokens, other.measured.missed_tokens);
  measured.gpu_seconds_saved += other.measured.gpu_seconds_saved;
  measured.warming_gpu_seconds += other.measured.warming_gpu_seconds;
  for (const auto times : {&Measured::time_to_first_token, &Measured::time_per_output_token, &Measured::duration,
                           &Measured::queue_time, &Measured::overhead}) {
    measured.*times += other.measured.*times;
  }
  for (const auto sum : {&Estimated::prompt_tokens, &Estimated::available_tokens, &Estimated::chosen_tokens,
                         &Estimated::random_tokens, &Estimated::random_gpu_seconds_saved}) {
    estimated.*sum += other.estimated.*sum;
  }
  add_each(estimated.pooled_tokens, other.estimated.pooled_tokens);
}

}  // namespace warmroute::observe
