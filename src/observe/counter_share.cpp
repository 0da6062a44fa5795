#include "observe/counter_share.hpp"

#include <algorithm>
#include <cmath>

namespace warmroute::observe {
namespace {

constexpr int barren_reports_max = 3;
// Dense text and a template's own words make a prompt at most so much longer than we guess.
constexpr double guess_error_max = 3;
constexpr double template_tokens_max = 512;

double tokens_max(double guessed_tokens, double requests) {
  return (guess_error_max * guessed_tokens) + (template_tokens_max * requests);
}

}  // namespace

void Uncounted::add(const Uncounted& other, double times) {
  for (const auto sum :
       {&Uncounted::requests, &Uncounted::told_tokens, &Uncounted::guessed_tokens, &Uncounted::seen,
        &Uncounted::held_anywhere, &Uncounted::held_there, &Uncounted::under_random, &Uncounted::unread}) {
    this->*sum += times * other.*sum;
  }
}

void CounterShare::note_counted(double prompt_tokens, double cached_tokens) {
  if (!last_) return;
  unclaimed_.prompt_tokens -= prompt_tokens;
  unclaimed_.cached_tokens -= cached_tokens;
  unclaimed_.requests -= 1;
}

std::optional<CounterShare::Claim> CounterShare::read(const EngineReport& report, Moment moment) {
  const bool counts = report.prompt_tokens_total && report.cached_tokens_total;
  blind_reports_ = counts ? 0 : std::min(blind_reports_ + 1, barren_reports_max);
  if (counts) advance(report, moment);
  if (blind_reports_ == barren_reports_max && last_) *this = {};
  std::optional<Claim> claimed;
  if (counts && waiting_.tokens() > 0 && unclaimed_.prompt_tokens >= 1) {
    const bool alone = report.requests_total ? std::abs(unclaimed_.requests - waiting_.requests) < 0.5 : !moment.shared;
    claimed = claim(alone && moment.running_tokens == 0);
  }
  const bool is_behind = !claimed && (waiting_.tokens() > 0 || unclaimed_.prompt_tokens < 0);
  barren_reports_ = is_behind ? barren_reports_ + 1 : 0;
  if (barren_reports_ == barren_reports_max) {
    barren_reports_ = 0;
    waiting_ = {};
    unclaimed_ = {};
  }
  if (counts) drop_others_tokens(moment.running_tokens);
  return claimed;
}

void CounterShare::advance(const EngineReport& report, Moment moment) {
  const Totals now{.prompt_tokens = static_cast<double>(report.prompt_tokens_total.value_or(0)),
                   .cached_tokens = static_cast<double>(report.cached_tokens_total.value_or(0)),
                   .requests = static_cast<double>(report.requests_total.value_or(0))};
  // A new engine may have served us before our first look at its counters.
  const bool is_new = now.prompt_tokens <= tokens_max(waiting_.tokens() + moment.running_tokens, waiting_.requests);
  Totals before = last_.value_or(is_new ? Totals() : now);
  if (now.prompt_tokens < before.prompt_tokens || now.cached_tokens < before.cached_tokens) before = {};  // restarted
  unclaimed_.prompt_tokens += now.prompt_tokens - before.prompt_tokens;
  unclaimed_.cached_tokens += now.cached_tokens - before.cached_tokens;
  unclaimed_.requests += now.requests - before.requests;
  last_ = now;
}

CounterShare::Claim CounterShare::claim(bool all_are_ours) {
  const double available = unclaimed_.prompt_tokens;
  const bool corrects_guess = all_are_ours && waiting_.guessed_tokens > 0 && available >= waiting_.told_tokens &&
                              available <= tokens_max(waiting_.tokens(), waiting_.requests);
  Claim claim{.prompt_tokens = corrects_guess ? available : std::min(available, waiting_.tokens())};
  claim.cached_tokens = claim.prompt_tokens * std::clamp(unclaimed_.cached_tokens / available, 0.0, 1.0);
  const double share = corrects_guess ? 1 : claim.prompt_tokens / waiting_.tokens();
  claim.part.add(waiting_, share);
  waiting_.add(claim.part, -1);
  if (waiting_.tokens() < 1) waiting_ = {};
  unclaimed_.prompt_tokens -= claim.prompt_tokens;
  unclaimed_.cached_tokens -= claim.cached_tokens;
  unclaimed_.requests -= claim.part.requests;
  return claim;
}

// Whatever is left beyond our running requests would only blur the rate of later ones.
void CounterShare::drop_others_tokens(double running_tokens) {
  const double ours_max = guess_error_max * running_tokens;
  if (unclaimed_.prompt_tokens < ours_max || waiting_.tokens() > 0) return;
  const double kept = ours_max > 0 ? ours_max / unclaimed_.prompt_tokens : 0;
  unclaimed_ = {.prompt_tokens = ours_max,
                .cached_tokens = kept * unclaimed_.cached_tokens,
                .requests = kept * unclaimed_.requests};
}

}  // namespace warmroute::observe
