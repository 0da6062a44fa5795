#include "app/durable_file.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

#include "net/descriptor.hpp"

namespace warmroute::app {
namespace {

namespace fs = std::filesystem;

bool is_other_than_a_file(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) && !fs::is_regular_file(path, ignored);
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

// Until then, a loss of power may undo a rename.
void sync_folder_of(const fs::path& path) {
  const net::Descriptor folder(::open((path.parent_path() / ".").c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.is_open()) ::fsync(folder.get());
}

}  // namespace

Error file_error() { return Error{std::generic_category().message(errno)}; }

bool write_all(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto count = ::write(descriptor, bytes.data(), bytes.size());
    if (count < 0) return false;
    bytes.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

Result<> replace_file(const std::string& path, std::string_view bytes) {
  if (is_other_than_a_file(path)) return Error{"it is not a regular file"};
  std::string draft = path + ".draft-XXXXXX";
  remove_dead_drafts(draft);
  const net::Descriptor file(::mkstemp(draft.data()));  // for its owner alone
  if (!file.is_open()) return file_error();
  ::flock(file.get(), LOCK_EX | LOCK_NB);
  if (write_all(file.get(), bytes) && ::fsync(file.get()) == 0 && ::rename(draft.c_str(), path.c_str()) == 0) {
    sync_folder_of(path);
    return {};
  }
  const Error error = file_error();
  ::unlink(draft.c_str());
  return error;
}

}  // namespace warmroute::app
