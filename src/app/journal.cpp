#include "app/journal.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>

#include "app/durable_file.hpp"
#include "runtime/kept/drains.hpp"
#include "telemetry/log.hpp"

namespace warmroute::app {
namespace {

constexpr std::string_view journal_heading = "warmroute journal 1\n";
constexpr std::string_view owner_key = "owner";
constexpr std::size_t line_bytes_max = std::size_t{1} << 20U;
constexpr std::size_t unwritten_bytes_max = std::size_t{16} << 20U;
constexpr std::size_t spare_lines = 10'000;

std::string owner_line(const runtime::OwnerNote& note) {
  const runtime::Owner& owner = note.owner;
  return runtime::line_of(
      {.key = std::string(owner_key),
       .value = fmt::format("{:x} {:x} {:x} {:x}", note.id, owner.pool, owner.replica, owner.tenant)});
}

runtime::OwnerNote owner_in(std::string_view value) {
  runtime::OwnerNote note;
  for (Hash* hash : {&note.id, &note.owner.pool, &note.owner.replica, &note.owner.tenant}) {
    const auto word = value.substr(0, value.find(' '));
    std::from_chars(word.begin(), word.end(), *hash, 16);
    value.remove_prefix(std::min(word.size() + 1, value.size()));
  }
  return note;
}

bool is_at(const net::Descriptor& file, const std::string& path) {
  struct stat named{};
  struct stat held{};
  return file.is_open() && ::stat(path.c_str(), &named) == 0 && ::fstat(file.get(), &held) == 0 &&
         named.st_ino == held.st_ino && named.st_dev == held.st_dev;
}

}  // namespace

Journal::Journal(std::string path, runtime::Runtime& runtime, runtime::Records& records)
    : path_(std::move(path)), runtime_(runtime), records_(records) {
  runtime_.owners().start_saving();
}

Result<bool> Journal::exchange(const std::vector<runtime::Record>& changes) {
  for (const auto& record : changes) unwritten_ += runtime::line_of(record);
  for (const auto& note : runtime_.owners().take_unsaved()) unwritten_ += owner_line(note);
  if (unwritten_.size() > unwritten_bytes_max) {
    unwritten_.clear();
    lacks_changes_ = true;
  }
  if (unwritten_.empty() && !lacks_changes_ && !file_.is_open() && ::access(path_.c_str(), F_OK) != 0) return true;
  auto locked = lock();
  if (!locked || !*locked) return locked;
  const bool had_changes = !unwritten_.empty();
  const auto done = exchange_locked();
  ::flock(file_.get(), LOCK_UN);
  if (!done) return done.error();
  if (!had_changes || ::fdatasync(file_.get()) == 0) return true;
  lacks_changes_ = true;
  return file_error();
}

// A rewrite puts another file at the path, which is then read from its start.
Result<bool> Journal::lock() {
  if (!is_at(file_, path_)) {
    file_ = net::Descriptor(::open(path_.c_str(), O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR));
    if (!file_.is_open()) return file_error();
    read_bytes_ = lines_ = 0;
    unfinished_line_.clear();
  }
  if (struct stat facts{}; ::fstat(file_.get(), &facts) != 0 || !S_ISREG(facts.st_mode)) {
    return Error{"it is not a regular file"};
  }
  if (::flock(file_.get(), LOCK_EX | LOCK_NB) != 0) return errno == EWOULDBLOCK ? Result<bool>(false) : file_error();
  if (is_at(file_, path_)) return true;
  ::flock(file_.get(), LOCK_UN);
  return false;
}

Result<> Journal::exchange_locked() {
  std::string heading(journal_heading.size(), '\0');
  const auto heading_bytes = ::pread(file_.get(), heading.data(), heading.size(), 0);
  if (heading_bytes < 0) return file_error();
  if (heading != journal_heading) {
    if (heading_bytes > 0) set_aside();
    return rewrite();
  }
  if (auto read = read_news(); !read) return read;
  if (lacks_changes_ || lines_ > (2 * live_lines_) + spare_lines) return rewrite();
  if (unwritten_.empty()) return {};
  if (!unfinished_line_.empty()) unwritten_.insert(0, "\n");  // its writer has died
  unfinished_line_.clear();
  const std::string bytes = std::exchange(unwritten_, {});
  lacks_changes_ = !write_all(file_.get(), bytes);
  if (lacks_changes_) return file_error();
  read_bytes_ += bytes.size();
  lines_ += std::ranges::count(bytes, '\n');
  return {};
}

Result<> Journal::read_news() {
  read_bytes_ = std::max<std::uint64_t>(read_bytes_, journal_heading.size());
  for (std::array<char, 16384> chunk{};;) {
    const auto count = ::pread(file_.get(), chunk.data(), chunk.size(), static_cast<off_t>(read_bytes_));
    if (count < 0) return file_error();
    if (count == 0) break;
    read_bytes_ += count;
    std::string_view rest(chunk.data(), count);
    for (auto end = rest.find('\n'); end != std::string_view::npos; end = rest.find('\n')) {
      take_in(unfinished_line_.append(rest.substr(0, end)));
      unfinished_line_.clear();
      rest.remove_prefix(end + 1);
    }
    if (unfinished_line_.size() < line_bytes_max) unfinished_line_ += rest;
  }
  if (const auto damaged = std::exchange(damaged_lines_, 0); damaged > 0) {
    telemetry::log(telemetry::Level::warning, "state_file: passing over damaged lines in {}: {}", path_, damaged);
  }
  return {};
}

void Journal::take_in(std::string_view line) {
  ++lines_;
  auto record = runtime::record_in(line);
  if (!record) {
    ++damaged_lines_;
  } else if (record->key != owner_key) {
    records_.merge(std::move(*record), runtime::Records::Place::journal);
  } else if (const auto note = owner_in(record->value); runtime_.owners().find(note.id) != note.owner) {
    runtime_.owners().hear(note, runtime_.snapshot()->settings->limits.stored_responses_max);
  }
}

Result<> Journal::rewrite() {
  std::string bytes(journal_heading);
  records_.for_each("", [&bytes](const runtime::Records::Held& held) {
    if (!held.record.key.starts_with(runtime::Drains::report_prefix)) bytes += runtime::line_of(held.record);
  });
  for (const auto& note : runtime_.owners().all()) bytes += owner_line(note);
  bytes += std::exchange(unwritten_, {});  // it may hold a report
  live_lines_ = std::ranges::count(bytes, '\n');
  auto replaced = replace_file(path_, bytes);
  lacks_changes_ = !replaced;
  return replaced;
}

// It may be a later version's, or something precious.
void Journal::set_aside() {
  std::ignore = ::rename(path_.c_str(), (path_ + ".ignored").c_str());
  telemetry::log(
      telemetry::Level::warning,
      "state_file: passing over {0}, which is kept as {0}.ignored: it is not a journal of a version that this "
      "warmroute reads",
      path_);
}

}  // namespace warmroute::app
