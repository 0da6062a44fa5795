#include "pool/warming.hpp"

#include <fmt/format.h>

#include <utility>

#include "warming/request_text.hpp"

namespace warmroute::pool {
namespace {

// What is turned away is asked for again.
constexpr std::size_t all_samples_bytes_max = 16 * Warming::sample_bytes_max;

}  // namespace

std::string Warming::configure(const std::vector<std::string>& declared, bool automatic, std::size_t text_bytes_max) {
  std::vector<warming::SharedRequest> requests;
  std::string trouble;
  for (std::size_t index = 0; index < declared.size(); ++index) {
    auto request = warming::declared_request(declared[index]);
    if (request) {
      requests.push_back(std::move(*request));
    } else {
      trouble = fmt::format("item {} of warm is left out: {}", index + 1, request.error().message);
    }
  }
  if (requests.size() > warming::Warmer::declared_max) {
    trouble = fmt::format("only the first {} items of warm are kept", warming::Warmer::declared_max);
  }
  const std::scoped_lock lock(mutex_);
  for (warming::SharedRequest& request : requests) request = warming::reread(request, *models_);
  scheduler_.change([&](Routing& routing, Time) {
    routing.warmer.declare_only(requests);
    routing.warmer.set_automatic(automatic, text_bytes_max);
  });
  return trouble;
}

void Warming::set_models(std::shared_ptr<const prompt::Models> models) {
  const std::scoped_lock lock(mutex_);
  models_.swap(models);
  if (*models_ != *models)
    scheduler_.change([this](Routing& routing, Time) { routing.warmer.reread_declared(*models_); });
}

std::shared_ptr<const prompt::Models> Warming::models() const {
  const std::scoped_lock lock(mutex_);
  return models_;
}

void Warming::set_standby(bool standby) {
  scheduler_.change([standby](Routing& routing, Time) { routing.warmer.set_standby(standby); });
}

std::optional<std::uint64_t> Warming::declare(const warming::SharedRequest& request) {
  const std::scoped_lock lock(mutex_);
  const auto reread = warming::reread(request, *models_);
  return scheduler_.change(
      [&](Routing& routing, Time) { return routing.warmer.declare(reread, warming::Origin::admin); });
}

bool Warming::withdraw(std::uint64_t id) {
  return scheduler_.change([id](Routing& routing, Time) { return routing.warmer.withdraw(id); });
}

void Warming::suspect_restart(core::ReplicaId replica) {
  scheduler_.change([replica](Routing& routing, Time) { routing.warmer.suspect_restart(replica); });
}

void Warming::offer(prompt::Api api, std::string_view body, Block end, core::Ticket ticket) {
  if (!warming::can_warm(api) || body.size() > sample_bytes_max) return;
  Sample sample{.api = api, .body = std::string(body), .end = end};
  const std::scoped_lock lock(mutex_);
  if (sample_bytes_ + body.size() > all_samples_bytes_max) return;
  if (offered_.emplace(ticket, std::move(sample)).second) sample_bytes_ += body.size();
}

void Warming::settle(core::Ticket ticket, bool served) {
  const std::scoped_lock lock(mutex_);
  const auto offered = offered_.extract(ticket);
  if (offered.empty()) return;
  if (served) {
    samples_.push_back(std::move(offered.mapped()));
  } else {
    sample_bytes_ -= offered.mapped().body.size();
  }
}

bool Warming::in_use() const {
  const std::scoped_lock lock(mutex_);
  return !samples_.empty() || scheduler_.read([](const Routing& routing, Time) { return routing.warmer.in_use(); });
}

std::optional<Warming::Sample> Warming::take_sample() {
  const std::scoped_lock lock(mutex_);
  if (samples_.empty()) return std::nullopt;
  Sample sample = std::move(samples_.front());
  samples_.pop_front();
  sample_bytes_ -= sample.body.size();
  return sample;
}

std::vector<warming::Order> Warming::plan() {
  for (std::size_t read_bytes = 0; read_bytes < sample_bytes_max;) {
    const auto sample = take_sample();
    if (!sample) break;
    read_bytes += sample->body.size();
    auto request = warming::found_request(sample->api, sample->body, sample->end, *models());
    if (request) scheduler_.change([&](Routing& routing, Time) { routing.warmer.supply(std::move(request)); });
  }
  return scheduler_.change([](Routing& routing, Time now) {
    // No real request is placed meanwhile, so the events lack only ours.
    routing.router.set_observer(nullptr);
    auto orders = routing.warmer.plan(now);
    routing.router.set_observer(&routing.events);
    return orders;
  });
}

void Warming::finish(const warming::Order& order, core::Outcome outcome, const Usage& usage) {
  const bool served = outcome == core::Outcome::served;
  const bool broke = outcome == core::Outcome::broken;
  std::uint32_t computed_tokens = 0;
  const observe::EngineFacts engine = scheduler_.change([&](Routing& routing, Time now) {
    if (broke || outcome == core::Outcome::errored) routing.warmer.note_casualty(order, /*certain=*/broke, now);
    computed_tokens = routing.warmer.finish(order, served, usage, now);
    return observe::facts_of(routing.router.fleet()[order.replica]);
  });
  const std::uint32_t prompt_tokens = std::min(usage.prompt_tokens.value_or(0), order.request->prompt.size_bytes);
  accounts_.with([&](observe::Insight& insight) {
    insight.count_warming(order.replica, engine, served, computed_tokens, prompt_tokens);
  });
}

std::string Warming::alarm() const {
  const auto barred = scheduler_.read([](const Routing& routing, Time) { return routing.warmer.barred(); });
  std::vector<std::string> prefixes;
  prefixes.reserve(barred.declared.size() + 1);
  for (const std::uint64_t id : barred.declared) prefixes.push_back(fmt::format("the declared prefix {}", id));
  if (barred.found > 0) prefixes.push_back(fmt::format("{} of the found prefixes", barred.found));
  if (prefixes.empty()) return "";
  return fmt::format(
      "engines broke twice under a request to keep a prefix warm, so warming has stopped for {}; see the engines' "
      "logs{}",
      fmt::join(prefixes, ", "),
      barred.declared.empty() ? "" : ", then change the prefix, or withdraw it and declare it again");
}

}  // namespace warmroute::pool
