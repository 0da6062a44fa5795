#include "lab/sim/log_times.hpp"

#include <chrono>
#include <iomanip>
#include <locale>
#include <sstream>

namespace warmroute::sim {

std::optional<double> unix_ms_of(std::string_view date) {
  for (const char* format : {"%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S", "%d/%b/%Y:%H:%M:%S"}) {
    std::istringstream text{std::string(date) + ' '};
    text.imbue(std::locale::classic());
    std::tm parts{};
    if (!(text >> std::get_time(&parts, format))) continue;
    double fraction = 0;
    if (text.peek() == '.') text >> fraction;

    std::string zone;
    text >> zone;
    std::erase(zone, ':');
    const bool is_offset = zone.size() == 5 && (zone[0] == '+' || zone[0] == '-') &&
                           zone.find_first_not_of("0123456789", 1) == std::string::npos;
    if (!is_offset && !zone.empty() && zone != "Z") return std::nullopt;
    const int offset = is_offset ? std::stoi(zone) : 0;
    const std::chrono::sys_days day = std::chrono::year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
    const auto time = day + std::chrono::hours(parts.tm_hour - (offset / 100)) +
                      std::chrono::minutes(parts.tm_min - (offset % 100)) + std::chrono::seconds(parts.tm_sec);
    return 1000 * (static_cast<double>(time.time_since_epoch().count()) + fraction);
  }
  return std::nullopt;
}

}  // namespace warmroute::sim
