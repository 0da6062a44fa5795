#pragma once

#include <memory>
#include <string>

#include "base/result.hpp"
#include "telemetry/request_record.hpp"

namespace warmroute::telemetry {

// One JSON object a request. A thread of its own writes them, so a slow disk costs log lines and never latency.
class AccessLog {
 public:
  // "-" is standard output.
  static Result<std::shared_ptr<AccessLog>> open(const std::string& path);

  struct Writer;
  explicit AccessLog(std::unique_ptr<Writer> writer);
  AccessLog(const AccessLog&) = delete;
  AccessLog& operator=(const AccessLog&) = delete;
  ~AccessLog();

  // Lines go to the file that now has this path. After a failure they go where they went.
  Result<> reopen(const std::string& path);

  void write(const RequestRecord& record) const;
  [[nodiscard]] std::size_t dropped_lines() const;

 private:
  std::unique_ptr<Writer> writer_;
};

}  // namespace warmroute::telemetry
