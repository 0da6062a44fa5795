#include "telemetry/access_log.hpp"

#include <spdlog/async.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/dist_sink.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <filesystem>

#include "wire/json_text.hpp"

namespace warmroute::telemetry {
namespace {

constexpr std::size_t waiting_lines_max = 8192;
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

Result<spdlog::sink_ptr> open_sink(const std::string& path) {
  try {
    spdlog::sink_ptr sink = std::make_shared<spdlog::sinks::stdout_sink_mt>();
    if (path != "-") sink = std::make_shared<spdlog::sinks::basic_file_sink_mt>(path);
    sink->set_formatter(std::make_unique<spdlog::pattern_formatter>(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ"%v})",
                                                                    spdlog::pattern_time_type::utc));
    return sink;
  } catch (const spdlog::spdlog_ex& error) {
    return Error{fmt::format("access_log: {}; name a file that can be written, or \"-\"", error.what())};
  }
}

}  // namespace

struct AccessLog::Writer {
  std::string path;
  std::shared_ptr<spdlog::sinks::dist_sink_mt> outlet = std::make_shared<spdlog::sinks::dist_sink_mt>();
  std::shared_ptr<spdlog::details::thread_pool> thread;
  std::shared_ptr<spdlog::async_logger> logger;
};

Result<std::shared_ptr<AccessLog>> AccessLog::open(const std::string& path) {
  auto writer = std::make_unique<Writer>();
  writer->thread = std::make_shared<spdlog::details::thread_pool>(waiting_lines_max, 1);
  writer->logger = std::make_shared<spdlog::async_logger>("access", writer->outlet, writer->thread,
                                                          spdlog::async_overflow_policy::overrun_oldest);
  writer->logger->flush_on(spdlog::level::info);
  auto log = std::make_shared<AccessLog>(std::move(writer));
  if (const auto opened = log->reopen(path); !opened) return opened.error();
  return log;
}

Result<> AccessLog::reopen(const std::string& path) {
  // A pipe is never rotated, and opening or changing one may wait for its reader.
  std::error_code ignored;
  if (path == writer_->path && (path == "-" || std::filesystem::is_fifo(path, ignored))) return {};
  const auto sink = open_sink(path);
  if (!sink) return sink.error();
  writer_->outlet->set_sinks({*sink});
  writer_->path = path;
  return {};
}

AccessLog::AccessLog(std::unique_ptr<Writer> writer) : writer_(std::move(writer)) {}
AccessLog::~AccessLog() = default;

void AccessLog::write(const RequestRecord& record) const {
  std::string line;
  add_text(line, "request_id", record.request_id);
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
  writer_->logger->log(spdlog::level::info, spdlog::string_view_t(line));
}

std::size_t AccessLog::dropped_lines() const { return writer_->thread->overrun_counter(); }

}  // namespace warmroute::telemetry
