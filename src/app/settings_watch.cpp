#include "app/settings_watch.hpp"

#include <sys/stat.h>

#include <utility>

namespace warmroute::app {
namespace {

constexpr Duration settle_time = 1s;

bool is_stream(const std::string& path) {
  struct stat facts{};
  return ::stat(path.c_str(), &facts) == 0 && !S_ISREG(facts.st_mode);
}

}  // namespace

SettingsWatch::SettingsWatch(std::string path)
    : path_(std::move(path)), is_stream_(is_stream(path_)), read_(stamp()), seen_(read_) {}

bool SettingsWatch::has_settled_change() {
  const Stamp now = stamp();
  if (std::exchange(seen_, now) != now) seen_since_ = Clock::now();
  return now != read_ && Clock::now() - seen_since_ >= settle_time;
}

void SettingsWatch::mark_read() { read_ = stamp(); }

// The time of the last status change cannot be set back, as the time of writing can.
SettingsWatch::Stamp SettingsWatch::stamp() const {
  struct stat facts{};
  if (path_.empty() || is_stream_ || ::stat(path_.c_str(), &facts) != 0) return {};
  return {static_cast<std::int64_t>(facts.st_dev), static_cast<std::int64_t>(facts.st_ino), facts.st_size,
          facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec};
}

}  // namespace warmroute::app
