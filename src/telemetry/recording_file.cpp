#include "telemetry/recording_file.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <sys/stat.h>
#include <algorithm>

#include <cerrno>
#include <cmath>
#include <filesystem>
#include <system_error>
#include <utility>

#include "base/recording.hpp"
#include "telemetry/log.hpp"

namespace warmroute::telemetry {
namespace {

// Tools that hold JSON numbers as doubles keep 53 bits.
constexpr unsigned spare_id_bits = 64 - 53;

std::string last_error() { return std::generic_category().message(errno); }

Error unwritable(const std::string& path, const std::string& cause) {
  return {fmt::format("record: {}: {}; name a new file in a folder that can be written", path, cause)};
}

}  // namespace

Result<std::unique_ptr<RecordingFile>> RecordingFile::create(const std::string& path) {
  auto hash = KeyedHash::with_random_key();
  if (!hash) return Error{"record: OpenSSL gives no SipHash or no random key here; enable its default provider"};
  std::error_code ignored;
  if (path == "-" || (std::filesystem::exists(path, ignored) && !std::filesystem::is_regular_file(path, ignored))) {
    return unwritable(path, "not a regular file");
  }
  // A gateway that restarts with the same settings must neither fail nor overwrite.
  for (unsigned number = 0;; ++number) {
    const std::string name = number == 0 ? path : fmt::format("{}.{}", path, number);
    File file(std::fopen(name.c_str(), "wxe"), std::fclose);
    if (!file && errno == EEXIST) continue;
    if (!file) return unwritable(name, last_error());
    fchmod(fileno(file.get()), S_IRUSR | S_IWUSR);  // sizes and times are the owner's business too
    auto recording = std::make_unique<RecordingFile>(std::move(file), std::move(*hash));
    if (!recording->write_line(fmt::format("{{\"{}\":{}}}\n", recording_key, recording_version))) {
      return unwritable(name, "the first line could not be written");
    }
    if (number > 0) log(Level::warning, "{} exists, and is left as it is", path);
    log(Level::info, "recording to {}", name);
    return recording;
  }
}

bool RecordingFile::write_request(Duration arrived, const Fingerprint& prompt, const Usage& usage) {
  std::vector<std::uint64_t> ids;
  std::vector<std::uint32_t> sizes;
  std::uint32_t start_bytes = 0;
  for (const Block& block : prompt.blocks) {
    const auto id = hash_.of(block.hash);
    if (!id) return false;
    ids.push_back(*id >> spare_id_bits);
    sizes.push_back(block.end_bytes - start_bytes);
    start_bytes = block.end_bytes;
  }
  std::vector<std::string_view> estimated;
  if (!usage.prompt_tokens) estimated.emplace_back(R"("input_length")");
  if (!usage.output_tokens) estimated.emplace_back(R"("output_length")");
  return write_line(
      fmt::format(R"({{"timestamp":{:.3f},"input_length":{},"output_length":{},{}"hash_ids":[{}],"block_bytes":[{}]}})"
                  "\n",
                  std::max(to_seconds(arrived), 0.0) * 1000, input_tokens(prompt, usage),
                  usage.output_tokens.value_or(usage.output_events),
                  estimated.empty() ? "" : fmt::format(R"("estimated":[{}],)", fmt::join(estimated, ",")),
                  fmt::join(ids, ","), fmt::join(sizes, ",")));
}

bool RecordingFile::write_dropped(std::uint64_t requests) {
  return write_line(fmt::format("{{\"dropped\":{}}}\n", requests));
}

std::uint32_t RecordingFile::input_tokens(const Fingerprint& prompt, const Usage& usage) {
  if (usage.prompt_tokens && !prompt.token_ids) {
    counted_bytes_ += prompt.size_bytes;
    counted_tokens_ += *usage.prompt_tokens;
  }
  const double tokens_per_byte = prompt.token_ids ? 1.0 / nominal_bytes_per_token : counted_tokens_ / counted_bytes_;
  const auto estimate = static_cast<std::uint32_t>(std::lround(prompt.size_bytes * tokens_per_byte));
  return std::max(usage.prompt_tokens.value_or(estimate), 1U);
}

bool RecordingFile::write_line(std::string_view line) {
  const int descriptor = fileno(file_.get());
  for (std::int64_t end = size_bytes_; !line.empty();) {
    const ssize_t written = pwrite(descriptor, line.data(), line.size(), end);
    if (written <= 0) {
      if (!std::exchange(warned_, true)) log(Level::warning, "record: {}; requests are being left out", last_error());
      // Should this fail too, the next line is written over the torn one.
      [[maybe_unused]] const int status = ftruncate(descriptor, size_bytes_);
      return false;
    }
    line.remove_prefix(static_cast<std::size_t>(written));
    end += written;
    if (line.empty()) size_bytes_ = end;
  }
  return true;
}

}  // namespace warmroute::telemetry
