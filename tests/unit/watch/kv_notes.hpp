#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

#include "base/kv_event.hpp"
#include "base/time.hpp"

namespace warmroute::watch {

// A batch that removes the one block `mark`.
inline std::string marked_batch(std::uint64_t mark) {
  return std::string(
             "\x92\x01\x91\x92\xac"
             "BlockRemoved\x91\xcd") +
         static_cast<char>(mark >> 8U) + static_cast<char>(mark);
}

// Notes each call as a word, and a batch as its mark.
class KvNotes : public KvEventSink {
 public:
  void connected(bool is_connected) override { note(is_connected ? "up" : "down"); }
  void batch(std::span<const KvEvent> events) override { note(std::to_string(events.front().hashes.at(0))); }
  void restarted() override { note("restarted"); }
  void lost() override { note("lost"); }
  void skipped(std::uint64_t /*malformed*/, std::uint64_t /*of_unknown_type*/) override { note("skipped"); }

  // All that was noted since the last call, once it ends with `last` or patience runs out.
  std::string take(const std::string& last = "", Duration patience = 20s) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, patience, [&] { return text_.ends_with(last); });
    return std::exchange(text_, "");
  }

 private:
  void note(const std::string& word) {
    const std::scoped_lock lock(mutex_);
    text_ += (text_.empty() ? "" : " ") + word;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string text_;
};

}  // namespace warmroute::watch
