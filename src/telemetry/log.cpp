#include "telemetry/log.hpp"

#include <fcntl.h>
#include <spdlog/details/os.h>
#include <spdlog/spdlog.h>

#include <array>

#include "telemetry/outlet.hpp"

namespace warmroute::telemetry {
namespace {

spdlog::level::level_enum to_spdlog(Level level) {
  constexpr std::array levels{spdlog::level::debug, spdlog::level::info, spdlog::level::warn, spdlog::level::err};
  return levels.at(static_cast<std::size_t>(level));
}

const std::shared_ptr<Outlet>& log_outlet() {
  static const auto outlet = std::make_shared<Outlet>("the log");
  return outlet;
}

}  // namespace

void start_log(Level lowest) {
  [[maybe_unused]] static const bool started = [] {
    const auto& sink = log_outlet();
    if (spdlog::details::os::in_terminal(stderr) && spdlog::details::os::is_color_terminal()) sink->colour_levels();
    spdlog::set_level(spdlog::level::info);  // makes spdlog's registry first, so that it outlasts the last lines
    sink->write_to(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
    spdlog::set_default_logger(std::make_shared<spdlog::logger>("warmroute", sink));
    spdlog::set_pattern("%Y-%m-%d %H:%M:%S %^%-7l%$ %v");
    return true;
  }();
  spdlog::set_level(to_spdlog(lowest));
}

std::uint64_t dropped_log_lines() { return log_outlet()->dropped_lines(); }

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
