#include "telemetry/access_log.hpp"

#include <fcntl.h>
#include <spdlog/logger.h>
#include <spdlog/pattern_formatter.h>
#include <unistd.h>

#include <filesystem>
#include <future>
#include <thread>

#include "telemetry/outlet.hpp"
#include "wire/json_text.hpp"

namespace warmroute::telemetry {
namespace {

constexpr Duration opening_patience = 2s;
constexpr std::size_t text_bytes_max = 256;

void add_text(std::string& line, std::string_view key, std::string_view value) {
  if (value.empty()) return;
  line.append(",\"").append(key).append("\":");
  wire::append_json_string(line, value.substr(0, text_bytes_max));
}

void add_count(std::string& line, std::string_view key, std::optional<std::uint32_t> value) {
  if (value) fmt::format_to(std::back_inserter(line), ",\"{}\":{}", key, *value);
}

void add_milliseconds(std::string& line, std::string_view key, std::optional<Duration> value) {
  if (value) fmt::format_to(std::back_inserter(line), ",\"{}\":{:.3f}", key, to_seconds(*value) * 1000);
}

using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

Result<OpenFile> open_file(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  // Opened for reading too, a pipe needs no reader yet.
  OpenFile file(std::fopen(path.c_str(), std::filesystem::is_fifo(path, ignored) ? "r+e" : "ae"), std::fclose);
  if (!file) return Error{std::generic_category().message(errno)};
  return file;
}

// A stalled file system holds up even an open.
Result<int> descriptor_of(const std::string& path) {
  if (path == "-") return ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
  std::packaged_task<Result<OpenFile>()> opening([path] { return open_file(path); });
  auto opened = opening.get_future();
  std::thread(std::move(opening)).detach();
  if (opened.wait_for(opening_patience) != std::future_status::ready) return Error{"opening it takes too long"};
  const auto file = opened.get();
  if (!file) return file.error();
  const int descriptor = ::fcntl(fileno(file->get()), F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) return Error{std::generic_category().message(errno)};
  return descriptor;
}

}  // namespace

struct AccessLog::Writer {
  std::string path;
  bool is_pipe = false;
  std::shared_ptr<Outlet> outlet = std::make_shared<Outlet>("the access log");
  spdlog::logger logger{"access", outlet};
};

Result<std::shared_ptr<AccessLog>> AccessLog::open(const std::string& path) {
  auto writer = std::make_unique<Writer>();
  writer->logger.set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ"%v})", spdlog::pattern_time_type::utc);
  auto log = std::make_shared<AccessLog>(std::move(writer));
  if (const auto opened = log->reopen(path); !opened) return opened.error();
  return log;
}

Result<> AccessLog::reopen(const std::string& path) {
  if (path == writer_->path && writer_->is_pipe) return {};  // it is never rotated
  const auto descriptor = descriptor_of(path);
  if (!descriptor) {
    return Error{
        fmt::format("access_log: {}: {}; name a file that can be written, or \"-\"", path, descriptor.error().message)};
  }
  writer_->is_pipe = path == "-" || ::lseek(*descriptor, 0, SEEK_CUR) < 0;
  writer_->path = path;
  writer_->outlet->write_to(*descriptor);
  return {};
}

AccessLog::AccessLog(std::unique_ptr<Writer> writer) : writer_(std::move(writer)) {}
AccessLog::~AccessLog() = default;

void AccessLog::write(const RequestRecord& record) const {
  std::string line;
  add_text(line, "request_id", record.request_id);
  add_text(line, "client", record.client);
  add_text(line, "trace_id", record.trace_id);
  add_text(line, "method", record.method);
  add_text(line, "path", record.path);
  add_count(line, "status", record.status);
  add_text(line, "model", record.model);
  if (!record.tenant.empty()) add_text(line, "tenant", record.tenant);
  add_text(line, "pool", record.pool);
  add_text(line, "replica", record.replica);
  add_text(line, "reason", record.reason);
  add_text(line, "response_cache", to_string(record.response_cache));
  add_count(line, "attempts", record.attempts);
  add_text(line, "end", end_names.at(static_cast<std::size_t>(record.end)));
  add_text(line, "phase", phase_names.at(static_cast<std::size_t>(record.phase)));
  add_text(line, "error", record.error);
  add_milliseconds(line, "duration_ms", record.duration);
  add_milliseconds(line, "first_token_ms", record.time_to_first_token);
  if (!record.replica.empty()) add_count(line, "expected_cached_tokens", record.expected_cached_tokens);
  add_count(line, "prompt_tokens", record.usage.prompt_tokens);
  add_count(line, "cached_tokens", record.usage.cached_tokens);
  add_count(line, "output_tokens", record.usage.output_tokens);
  writer_->logger.log(spdlog::level::info, spdlog::string_view_t(line));
}

std::size_t AccessLog::dropped_lines() const { return writer_->outlet->dropped_lines(); }

}  // namespace warmroute::telemetry
