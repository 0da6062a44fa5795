#include "runtime/kept/drains.hpp"

#include <fmt/core.h>

#include <charconv>

namespace warmroute::runtime {
namespace {

constexpr const char* drain_prefix = "drain/";
constexpr const char* drained = "drained";
constexpr const char* resumed = "resumed";
constexpr const char* signed_off = "gone";
// Of a replica that no gateway has any more.
constexpr std::chrono::days drain_lifetime{30};
constexpr std::chrono::days drain_renewal{1};
constexpr Duration report_interval = 1s;
constexpr Duration report_silence_max = 5s;
constexpr std::chrono::minutes report_lifetime{1};

std::string drain_key(const pool::Pool& pool, const pool::Backend& backend) {
  return fmt::format("{}{}/{:x}", drain_prefix, pool.name, backend.key());
}

// How a report names an order.
std::string mark_of(const Record& order) { return fmt::format("{:016x};", chain(hash_bytes(order.key), order.stamp)); }

// And says that the gateway has had the drained replica all along.
std::string holding_mark_of(const Record& order) {
  return fmt::format("{:016x}!", chain(hash_bytes(order.key), order.stamp));
}

}  // namespace

Drains::Drains(const Runtime& runtime, Records& records, const std::string& run)
    : runtime_(runtime), records_(records), report_key_(std::string(report_prefix) + run) {}

bool Drains::order(pool::Pool& pool, const pool::Backend& backend, bool draining) {
  const std::scoped_lock lock(mutex_);
  if (!pool.members.set_draining(backend, draining)) return false;
  const std::string key = drain_key(pool, backend);
  records_.put(key, draining ? drained : resumed, drain_lifetime);
  std::string unsent_report;
  if (const auto order = records_.find(key)) carry_out(*order, *runtime_.snapshot(), unsent_report);
  return true;
}

void Drains::lift(pool::Pool& pool, const Url& url) {
  for (const auto& backend : pool.members.backends()) {
    if (backend->url == url && records_.find(drain_key(pool, *backend))) order(pool, *backend, /*draining=*/false);
  }
}

void Drains::follow() {
  const std::scoped_lock lock(mutex_);
  const auto snapshot = runtime_.snapshot();
  std::erase_if(carried_out_, [this](const auto& entry) { return !records_.find(entry.first); });
  std::string report = "idle:";
  std::vector<Record> orders;
  records_.for_each(drain_prefix, [&orders](const Records::Held& held) { orders.push_back(held.record); });
  for (const Record& order : orders) {
    if (carry_out(order, *snapshot, report)) report += mark_of(order);
  }
  if (report == report_ && Clock::now() < reported_at_ + report_interval) return;
  records_.put(report_key_, report, report_lifetime);
  report_ = std::move(report);
  reported_at_ = Clock::now();
}

bool Drains::carry_out(const Record& order, const Snapshot& snapshot, std::string& report) {
  const bool draining = order.value == drained;
  if (!draining && carried_out_.erase(order.key) == 0) return false;
  const auto names = std::string_view(order.key).substr(std::string_view(drain_prefix).size());
  const auto slash = names.find('/');
  Hash replica = 0;
  std::from_chars(names.substr(slash + 1).begin(), names.end(), replica, 16);
  const auto& pools = snapshot.directory.pools();
  const auto pool = std::ranges::find(pools, names.substr(0, slash), &pool::Pool::name);
  const auto standing = pool == pools.end() ? std::nullopt : (*pool)->members.standing_of(replica);
  if (!standing || standing->removed) return draining && (!standing || standing->in_flight == 0);

  const bool is_new = draining && std::exchange(carried_out_[order.key], order.stamp) != order.stamp;
  if (is_new || !draining) {
    (*pool)->members.set_draining(*standing->backend, draining);
    return false;  // a request may have come just before
  }
  if (!standing->drained) {  // it was removed, and has joined anew: everywhere, or only here
    if (others_that([mark = holding_mark_of(order)](const std::string& said) {
          return said.find(mark) != std::string::npos;
        }) > 0) {
      (*pool)->members.set_draining(*standing->backend, true);
    } else {
      records_.put(order.key, resumed, drain_lifetime);
    }
    return false;
  }
  report += holding_mark_of(order);
  if (order.expires < unix_milliseconds() + ((drain_lifetime - drain_renewal) / 1ms)) {
    records_.prolong(order, drain_lifetime);
  }
  return standing->in_flight == 0;
}

void Drains::sign_off() { records_.put(report_key_, signed_off, report_lifetime); }

std::optional<std::uint32_t> Drains::gateways_pending(const pool::Pool& pool, const pool::Backend& backend) const {
  const auto order = records_.find(drain_key(pool, backend));
  if (!order || order->value != drained) return 0;
  if (!records_.in_touch_since()) return std::nullopt;
  return others_that(
      [mark = mark_of(*order)](const std::string& said) { return said.find(mark) == std::string::npos; });
}

std::uint32_t Drains::others_that(const std::function<bool(const std::string& report)>& holds) const {
  const Time in_touch_since = records_.in_touch_since().value_or(Clock::now());
  std::uint32_t count = 0;
  records_.for_each(std::string(report_prefix), [&](const Records::Held& held) {
    const Record& report = held.record;
    const bool lives =
        report.value != signed_off && Clock::now() < std::max(held.heard_at, in_touch_since) + report_silence_max;
    if (report.key != report_key_ && lives && holds(report.value)) ++count;
  });
  return count;
}

}  // namespace warmroute::runtime
