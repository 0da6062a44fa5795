#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "core/types.hpp"

namespace warmroute::runtime {

struct EndedAttempt {
  std::string replica;
  core::Outcome outcome = core::Outcome::cancelled;
  unsigned status = 0;  // 0 if there was no reply
  Duration duration{};
};

// A request that was refused, failed, or needed another attempt. It holds nothing that an engine has said.
struct Trouble {
  [[nodiscard]] bool is_failure() const { return status >= 400 || !error_code.empty(); }

  std::string request_id;
  Time started_at;
  Time ended_at;
  std::string_view route;  // a literal
  std::string model;
  std::string pool;
  unsigned status = 0;
  std::string error_code;  // of our own error
  std::string error_message;
  std::vector<EndedAttempt> attempts;
};

// These are what people look for, so they are kept apart from the pools' last decisions. Any thread may call it.
class Troubles {
 public:
  static constexpr std::size_t failures_max = 10'000;
  // Anybody can cause these, so they push out no others.
  static constexpr std::size_t refusals_max = 2000;

  void add(Trouble trouble);
  // The newest first.
  [[nodiscard]] std::vector<Trouble> latest(std::size_t count,
                                            const std::function<bool(const Trouble&)>& is_wanted) const;

 private:
  mutable std::mutex mutex_;
  std::deque<Trouble> failures_;
  std::deque<Trouble> refusals_;
};

}  // namespace warmroute::runtime
