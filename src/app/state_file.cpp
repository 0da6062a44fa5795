#include "app/state_file.hpp"

#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>

#include "app/durable_file.hpp"
#include "app/state_format.hpp"
#include "telemetry/log.hpp"

namespace warmroute::app {
namespace {

namespace fs = std::filesystem;
using telemetry::Level;

Result<std::vector<core::SavedIndex>> read_state(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return file_error();
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return decode_state(bytes.view());
}

}  // namespace

void restore_state(const runtime::Runtime& runtime) {
  const auto snapshot = runtime.snapshot();
  const std::string& path = snapshot->settings->state_file;
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return;
  const auto saved = read_state(path);
  if (!saved) {
    // The path may be a slip that names something precious.
    fs::rename(path, path + ".ignored", ignored);
    telemetry::log(Level::warning, "state_file: passing over {0}, which is kept as {0}.ignored: {1}", path,
                   saved.error().message);
    return;
  }
  for (const auto& pool : snapshot->directory.pools()) {
    for (const auto& index : *saved) pool::import_index(*pool, index);
  }
  telemetry::log(Level::info, "read the estimates in {}", path);
}

void save_state(const runtime::Runtime& runtime) {
  const auto snapshot = runtime.snapshot();
  const std::string& path = snapshot->settings->state_file;
  if (path.empty()) return;
  std::vector<core::SavedIndex> estimates;
  for (const auto& pool : snapshot->directory.pools()) estimates.push_back(pool::export_index(*pool));
  if (const auto written = replace_file(path, encode_state(estimates)); !written) {
    telemetry::log(Level::warning, "state_file: cannot write {}: {}; name a file in a folder that can be written", path,
                   written.error().message);
  }
}

}  // namespace warmroute::app
