#include "telemetry/log.hpp"

#include <spdlog/sinks/ansicolor_sink.h>
#include <spdlog/spdlog.h>

#include <array>

namespace warmroute::telemetry {
namespace {

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return levels.at(static_cast<std::size_t>(level));
}

}  // namespace

void start_log(Level lowest) {
  [[maybe_unused]] static const bool started = [] {
    auto sink = std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>();
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("warmroute", std::move(sink)));
    spdlog::set_pattern("%Y-%m-%d %H:%M:%S %^%-7l%$ %v");
    return true;
  }();
  spdlog::set_level(to_spdlog(lowest));
}

void log_line(Level level, std::string_view line) {
  if (!spdlog::should_log(to_spdlog(level))) return;
  std::string escaped;
  for (const char character : line) {
    const auto code = static_cast<unsigned char>(character);
    escaped += code < ' ' || code == 0x7f ? fmt::format("\\x{:02x}", code) : std::string(1, character);
  }
  spdlog::default_logger_raw()->log(to_spdlog(level), spdlog::string_view_t(escaped));
}

}  // namespace warmroute::telemetry
