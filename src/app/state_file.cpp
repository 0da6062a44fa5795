#include "app/state_file.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>

#include "app/state_format.hpp"
#include "net/descriptor.hpp"
#include "telemetry/log.hpp"

namespace warmroute::app {
namespace {

namespace fs = std::filesystem;
using telemetry::Level;

Error file_error() { return Error{std::generic_category().message(errno)}; }

bool is_other_than_a_file(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) && !fs::is_regular_file(path, ignored);
}

Result<std::vector<core::SavedIndex>> read_state(const std::string& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return file_error();
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return decode_state(bytes.view());
}

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return ::fsync(descriptor) == 0;
}

// A draft is locked while it is written, so one that is not was left by a process that died.
void remove_dead_drafts(const fs::path& pattern) {
  const std::string name = pattern.filename();
  const std::string stem = name.substr(0, name.rfind('-') + 1);
  std::error_code error;
  fs::directory_iterator entry(pattern.parent_path() / ".", error);
  for (; entry != fs::directory_iterator(); entry.increment(error)) {
    const std::string other = entry->path().filename();
    if (other.size() != name.size() || !other.starts_with(stem)) continue;
    const net::Descriptor file(::open(entry->path().c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (file.is_open() && ::flock(file.get(), LOCK_EX | LOCK_NB) == 0) ::unlink(entry->path().c_str());
  }
}

Result<> replace_file(const std::string& path, std::string_view bytes) {
  if (is_other_than_a_file(path)) return Error{"it is not a regular file"};
  std::string draft = path + ".draft-XXXXXX";
  remove_dead_drafts(draft);
  const net::Descriptor file(::mkstemp(draft.data()));  // for its owner alone
  if (!file.is_open()) return file_error();
  ::flock(file.get(), LOCK_EX | LOCK_NB);
  if (write_all(file.get(), bytes) && ::rename(draft.c_str(), path.c_str()) == 0) return {};
  const Error error = file_error();
  ::unlink(draft.c_str());
  return error;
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
