#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "runtime/kept/records.hpp"
#include "runtime/runtime.hpp"
#include "watch/sharing/store.hpp"

namespace warmroute::watch {

// Keeps a gateway's records in Redis, on a thread of its own. A hash has them all, and a stream tells of changes.
// Whenever news may have been missed it compares the whole hash, and so also refills a Redis that has lost its data.
class RecordLink {
 public:
  // Returns when it has read the records or found Redis down, or after a few seconds.
  RecordLink(runtime::Runtime& runtime, runtime::Records& records);
  RecordLink(const RecordLink&) = delete;
  RecordLink& operator=(const RecordLink&) = delete;
  // Writes what is left, if Redis answers.
  ~RecordLink();

  // Returns when what has changed so far is written or Redis is found down, or after a few seconds.
  void flush();

  [[nodiscard]] const config::SharedState& settings() const { return settings_; }

 private:
  void run(const std::stop_token& stop);
  Result<> exchange();
  Result<> compare_all();
  Result<> read_news();
  Result<> write_changes();
  // Returns the records' keys, without those of which a later one is held.
  std::vector<std::string> take_in(std::string_view sealed);

  runtime::Runtime& runtime_;
  runtime::Records& records_;
  const config::SharedState settings_;

  // Of the thread.
  Store store_;
  std::string era_;  // changes when Redis has lost its data; empty after a failure
  Seal seal_{""};    // in use when all was compared
  std::string position_;
  Time compared_at_;
  Time exchanged_at_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::uint64_t flushes_asked_ = 0;
  std::uint64_t flushes_done_ = 0;
  std::jthread thread_;
};

}  // namespace warmroute::watch
