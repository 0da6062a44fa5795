#include "runtime/pool_warming.hpp"

#include <fmt/format.h>

#include <utility>

#include "warming/request_text.hpp"

namespace warmroute::runtime {
namespace {

// Also about as much as one tick reads, which bounds the control thread's time.
constexpr std::size_t sample_bytes_max = std::size_t{1} << 20U;
// What is turned away is asked for again.
constexpr std::size_t all_samples_bytes_max = 16 * sample_bytes_max;

}  // namespace

std::string PoolWarming::configure(const std::vector<std::string>& declared, bool automatic,
                                   std::size_t text_bytes_max) {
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
  warmer_.declare_only(requests);
  warmer_.set_automatic(automatic, text_bytes_max);
  return trouble;
}

void PoolWarming::set_models(std::shared_ptr<const prompt::Models> models) {
  const std::scoped_lock lock(mutex_);
  models_.swap(models);
  if (*models_ != *models) warmer_.reread_declared(*models_);
}

void PoolWarming::set_standby(bool standby) {
  const std::scoped_lock lock(mutex_);
  warmer_.set_standby(standby);
}

std::optional<std::uint64_t> PoolWarming::declare(const warming::SharedRequest& request) {
  const std::scoped_lock lock(mutex_);
  return warmer_.declare(warming::reread(request, *models_), warming::Origin::admin);
}

bool PoolWarming::withdraw(std::uint64_t id) {
  const std::scoped_lock lock(mutex_);
  return warmer_.withdraw(id);
}

void PoolWarming::suspect_restart(core::ReplicaId replica) {
  const std::scoped_lock lock(mutex_);
  warmer_.suspect_restart(replica);
}

void PoolWarming::offer(prompt::Api api, std::string_view body, Block end, core::Ticket ticket) {
  if (!warming::can_warm(api) || body.size() > sample_bytes_max) return;
  Sample sample{.api = api, .body = std::string(body), .end = end};
  const std::scoped_lock lock(mutex_);
  if (sample_bytes_ + body.size() > all_samples_bytes_max) return;
  if (offered_.emplace(ticket, std::move(sample)).second) sample_bytes_ += body.size();
}

void PoolWarming::settle(core::Ticket ticket, bool served) {
  const std::scoped_lock lock(mutex_);
  const auto offered = offered_.extract(ticket);
  if (offered.empty()) return;
  if (served) {
    samples_.push_back(std::move(offered.mapped()));
  } else {
    sample_bytes_ -= offered.mapped().body.size();
  }
}

bool PoolWarming::in_use() const {
  const std::scoped_lock lock(mutex_);
  return warmer_.in_use() || !samples_.empty();
}

std::vector<warming::Order> PoolWarming::plan() {
  std::unique_lock lock(mutex_);
  for (std::size_t read_bytes = 0; read_bytes < sample_bytes_max && !samples_.empty();) {
    const Sample sample = std::move(samples_.front());
    samples_.pop_front();
    sample_bytes_ -= sample.body.size();
    read_bytes += sample.body.size();
    const auto models = models_;
    lock.unlock();
    auto request = warming::found_request(sample.api, sample.body, sample.end, *models);
    lock.lock();
    if (request) warmer_.supply(std::move(request));
  }
  // No real request is placed meanwhile, so the insight misses only ours.
  router_.set_observer(nullptr);
  auto orders = warmer_.plan(Clock::now());
  router_.set_observer(&insight_);
  return orders;
}

void PoolWarming::finish(const warming::Order& order, core::Outcome outcome, const Usage& usage) {
  const std::scoped_lock lock(mutex_);
  const bool served = outcome == core::Outcome::served;
  const bool broke = outcome == core::Outcome::broken;
  if (broke || outcome == core::Outcome::errored) warmer_.note_casualty(order, /*certain=*/broke, Clock::now());
  const std::uint32_t prompt_tokens = std::min(usage.prompt_tokens.value_or(0), order.request->prompt.size_bytes);
  insight_.count_warming(order.replica, served, warmer_.finish(order, served, usage, Clock::now()), prompt_tokens);
  on_room_();
}

std::string PoolWarming::alarm() const {
  const std::scoped_lock lock(mutex_);
  const warming::Barred barred = warmer_.barred();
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

}  // namespace warmroute::runtime
