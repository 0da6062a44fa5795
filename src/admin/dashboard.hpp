#pragma once

#include <span>
#include <string_view>

namespace warmroute::admin {

// The same in every gateway, so it holds no secret.
struct DashboardFile {
  std::string_view name;
  std::string_view content;

  [[nodiscard]] std::string_view media_type() const;
};

// Defined by cmake/dashboard.cmake.
std::span<const DashboardFile> dashboard_files();

// Null if the path names none.
const DashboardFile* find_dashboard_file(std::string_view path);

}  // namespace warmroute::admin
