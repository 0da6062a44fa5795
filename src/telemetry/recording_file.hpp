#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include "base/fingerprint.hpp"
#include "base/result.hpp"
#include "base/usage.hpp"
#include "telemetry/keyed_hash.hpp"

namespace warmroute::telemetry {

// A recording's lines, in the format of docs/reference/traces.md. For one thread.
class RecordingFile {
 public:
  using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

  // Never opens a file that exists: see Recorder::open.
  static Result<std::unique_ptr<RecordingFile>> create(const std::string& path);

  RecordingFile(File file, KeyedHash hash) : file_(std::move(file)), hash_(std::move(hash)) {}

  // False if the line could not be written. The file then still ends with a whole line.
  bool write_request(Duration arrived, const Fingerprint& prompt, const Usage& usage);
  bool write_dropped(std::uint64_t requests);

 private:
  bool write_line(std::string_view line);
  std::uint32_t input_tokens(const Fingerprint& prompt, const Usage& usage);

  File file_;
  KeyedHash hash_;
  std::int64_t size_bytes_ = 0;
  bool warned_ = false;
  // Of the prompts that engines have counted.
  double counted_bytes_ = nominal_bytes_per_token;
  double counted_tokens_ = 1;
};

}  // namespace warmroute::telemetry
