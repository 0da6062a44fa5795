#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "app/journal.hpp"
#include "runtime/kept/kept.hpp"

namespace warmroute::app {

// The thread that enters tenants' use, carries out drains and leases, and writes the journal if there is a state file.
class Keeper {
 public:
  // Returns once what the journal holds is in force.
  Keeper(runtime::Runtime& runtime, runtime::Kept& kept);
  Keeper(const Keeper&) = delete;
  Keeper& operator=(const Keeper&) = delete;
  // After the last request, whose use it still writes.
  ~Keeper();

  // Writes all that a successor needs. From now on the journal also tells of this process's drained replicas.
  void expect_successor();

 private:
  void run(const std::stop_token& stop);
  // False if it should be tried again.
  bool exchange();
  void insist();

  runtime::Runtime& runtime_;
  runtime::Kept& kept_;
  std::mutex mutex_;  // for the next three
  std::optional<Journal> journal_;
  bool has_successor_ = false;
  Time retry_at_;
  std::condition_variable_any stopped_;
  std::jthread thread_;
};

}  // namespace warmroute::app
