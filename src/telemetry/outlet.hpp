#pragma once

#include <spdlog/sinks/base_sink.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>

namespace warmroute::telemetry {

// Takes lines for a descriptor and never waits for it. A thread of its own writes them; those that find no room or
// cannot be written are counted, and the log says how many once lines flow again. The process gives the last ones a
// second as it exits.
class Outlet final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  // `name` is a literal, for the log.
  explicit Outlet(const char* name) : name_(name) {}
  ~Outlet() override;

  // Takes the descriptor over. Earlier lines still go where they were meant to.
  void write_to(int descriptor);
  void colour_levels() { coloured_ = true; }

  [[nodiscard]] std::uint64_t dropped_lines() const { return *dropped_; }

 private:
  class Channel;

  void sink_it_(const spdlog::details::log_msg& message) override;
  void flush_() override {}

  const char* name_;
  bool coloured_ = false;
  std::shared_ptr<std::atomic<std::uint64_t>> dropped_ = std::make_shared<std::atomic<std::uint64_t>>(0);
  std::shared_ptr<Channel> channel_;
};

}  // namespace warmroute::telemetry
