#include "admin/dashboard.hpp"

#include <algorithm>

namespace warmroute::admin {

std::string_view DashboardFile::media_type() const {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".svg")) return "image/svg+xml";
  return "text/html; charset=utf-8";
}

const DashboardFile* find_dashboard_file(std::string_view path) {
  constexpr std::string_view folder = "/assets/";
  if (path != "/" && !path.starts_with(folder)) return nullptr;
  const auto files = dashboard_files();
  const auto found =
      std::ranges::find(files, path == "/" ? "index.html" : path.substr(folder.size()), &DashboardFile::name);
  return found == files.end() ? nullptr : &*found;
}

}  // namespace warmroute::admin
