#pragma once

#include <future>
#include <memory>
#include <string>

#include "base/fingerprint.hpp"
#include "base/result.hpp"
#include "telemetry/request_record.hpp"

namespace warmroute::telemetry {

class RecordingFile;

// Writes a trace of the traffic for `simulate` and `replay`: keyed hashes, lengths and times. Workers only queue;
// hashing and writing have a thread of their own, so a slow disk costs lines and never latency.
class Recorder {
 public:
  static constexpr std::size_t default_queued_bytes_max = std::size_t{32} << 20U;

  // If the file exists, it is kept and the recording goes to the first free name of PATH.1, PATH.2 and so on.
  static Result<std::unique_ptr<Recorder>> open(const std::string& path,
                                                std::size_t queued_bytes_max = default_queued_bytes_max);

  Recorder(std::unique_ptr<RecordingFile> file, std::size_t queued_bytes_max);
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();  // waits two seconds at most for what is queued

  // Leaves out a request without a readable prompt, and one that was refused as wrong.
  void add(Time arrived, Fingerprint prompt, const RequestRecord& record);

  [[nodiscard]] std::uint64_t dropped_lines() const;

 private:
  struct Queue;

  std::size_t queued_bytes_max_;
  Time started_ = Clock::now();
  std::shared_ptr<Queue> queue_;  // shared with the thread, which may be stuck for good
  std::future<void> written_;
};

}  // namespace warmroute::telemetry
