#include "app/keeper.hpp"

#include <fmt/core.h>

namespace warmroute::app {
namespace {

using runtime::Records;

constexpr Duration keeping_tick = 100ms;
constexpr Duration collecting_interval = 1s;
constexpr Duration expiry_interval = 1min;
constexpr Duration journal_retry_interval = 1s;
constexpr Duration journal_lock_patience = 10s;

}  // namespace

Keeper::Keeper(runtime::Runtime& runtime, runtime::Kept& kept) : runtime_(runtime), kept_(kept) {
  if (const std::string path = runtime.snapshot()->settings->state_file; !path.empty()) {
    kept_.records.set_open(Records::Place::journal, true);
    journal_.emplace(path + ".journal", runtime, kept.records);
    insist();
  }
  kept_.registrations.follow();
  kept_.drains.follow();
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

Keeper::~Keeper() {
  thread_ = {};
  kept_.use.collect();
  kept_.drains.follow();
  kept_.drains.sign_off();
  insist();
}

void Keeper::expect_successor() {
  kept_.use.collect();
  {
    const std::scoped_lock lock(mutex_);
    has_successor_ = true;
    kept_.records.mark_unsent(Records::Place::journal, kept_.drains.report_key());
  }
  insist();
}

void Keeper::run(const std::stop_token& stop) {
  Time collected_at;
  Time expired_at = Clock::now();
  while (!stop.stop_requested()) {
    const Time now = Clock::now();
    if (now >= collected_at + collecting_interval) {
      collected_at = now;
      kept_.use.collect();
      runtime_.set_warning("use_dropped", !kept_.records.is_full()
                                              ? ""
                                              : "tenants' use has filled a million records, so its oldest days are "
                                                "dropped; save /api/tenants.csv more often");
    }
    if (now >= expired_at + expiry_interval) {
      expired_at = now;
      kept_.records.expire();
    }
    kept_.registrations.follow();
    kept_.drains.follow();
    std::unique_lock lock(mutex_);
    if (now >= retry_at_) exchange();
    stopped_.wait_for(lock, stop, keeping_tick, [] { return false; });
  }
}

bool Keeper::exchange() {
  if (!journal_) return true;
  auto changes = kept_.records.take_unsent(Records::Place::journal, Records::records_max);
  // Reports change every second, and only a successor needs them from here.
  std::erase_if(changes, [this](const runtime::Record& record) {
    return record.key.starts_with(runtime::Drains::report_prefix) &&
           !(has_successor_ && record.key == kept_.drains.report_key());
  });
  const auto done = journal_->exchange(changes);
  if (done && !*done) return false;
  retry_at_ = done ? Time() : Clock::now() + journal_retry_interval;
  runtime_.set_warning("state_not_saved",
                       done ? ""
                            : fmt::format("state_file: cannot write {}.journal: {}; until it can be, a restart loses "
                                          "new use, drains and stored responses",
                                          runtime_.snapshot()->settings->state_file, done.error().message));
  return true;
}

void Keeper::insist() {
  const std::scoped_lock lock(mutex_);
  for (const Time end = Clock::now() + journal_lock_patience; !exchange() && Clock::now() < end;) {
    std::this_thread::sleep_for(5ms);
  }
}

}  // namespace warmroute::app
