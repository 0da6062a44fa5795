#include "telemetry/outlet.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <condition_variable>
#include <cstdlib>
#include <thread>
#include <utility>

#include "base/time.hpp"
#include "telemetry/log.hpp"

namespace warmroute::telemetry {
namespace {

constexpr std::size_t waiting_bytes_max = std::size_t{2} << 20U;
constexpr Duration exit_patience = 1s;

std::atomic<int> busy_channels = 0;
std::atomic<bool> exiting = false;

void await_last_lines() {
  exiting = true;
  for (const Time end = Clock::now() + exit_patience; busy_channels > 0 && Clock::now() < end;) {
    std::this_thread::sleep_for(1ms);
  }
}

// As many whole lines as a pipe takes in one piece, so that two logs can share it.
std::string_view first_lines(std::string_view lines) {
  const std::size_t end = lines.rfind('\n', PIPE_BUF - 1);
  return lines.substr(0, (end == std::string_view::npos ? lines.find('\n') : end) + 1);
}

// Returns what could not be written.
std::string_view write_out(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written > 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
      continue;
    }
    if (written == 0 || (errno != EAGAIN && errno != EINTR)) break;
    pollfd writable{.fd = descriptor, .events = POLLOUT, .revents = 0};
    ::poll(&writable, 1, -1);
  }
  return bytes;
}

std::string_view colour_of(spdlog::level::level_enum level) {
  constexpr std::array<std::string_view, 5> colours{"", "\033[36m", "\033[32m", "\033[33m\033[1m", "\033[31m\033[1m"};
  return colours.at(std::min<std::size_t>(level, colours.size() - 1));
}

}  // namespace

// One descriptor and its thread, which nobody joins, since it may be stuck for good.
class Outlet::Channel {
 public:
  Channel(int descriptor, const Outlet& outlet)
      : descriptor_(descriptor), name_(outlet.name_), all_dropped_(outlet.dropped_) {}
  ~Channel() { ::close(descriptor_); }

  void add(std::string_view line) {
    const std::scoped_lock lock(mutex_);
    if (waiting_.size() + line.size() > waiting_bytes_max) return drop(1);
    waiting_.append(line);
    if (std::exchange(busy_, true)) return;
    ++busy_channels;
    changed_.notify_one();
  }

  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

  void write_until_closed() {
    for (std::string lines; take(lines); lines.clear()) {
      bool flows = false;
      for (std::string_view rest = lines; !rest.empty();) {
        const std::string_view part = first_lines(rest);
        rest.remove_prefix(part.size());
        flows = write(part);
      }
      const std::uint64_t dropped = flows && !exiting ? unreported_.exchange(0) : 0;
      if (dropped > 0) telemetry::log(Level::warning, "{} flows again; {} of its lines were dropped", name_, dropped);
    }
  }

 private:
  bool take(std::string& lines) {
    std::unique_lock lock(mutex_);
    if (waiting_.empty() && std::exchange(busy_, false)) --busy_channels;
    changed_.wait(lock, [this] { return closed_ || !waiting_.empty(); });
    lines.swap(waiting_);
    return !lines.empty();
  }

  bool write(std::string_view lines) {
    torn_ = torn_ && !write_out(descriptor_, "\n").empty();
    const std::string_view rest = torn_ ? lines : write_out(descriptor_, lines);
    if (rest.size() < lines.size()) torn_ = lines[lines.size() - rest.size() - 1] != '\n';
    drop(static_cast<std::uint64_t>(std::ranges::count(rest, '\n')));
    return rest.empty();
  }

  void drop(std::uint64_t lines) {
    *all_dropped_ += lines;
    unreported_ += lines;
  }

  const int descriptor_;
  const char* const name_;
  const std::shared_ptr<std::atomic<std::uint64_t>> all_dropped_;
  std::atomic<std::uint64_t> unreported_ = 0;
  bool torn_ = false;  // the last write ended inside a line

  std::mutex mutex_;
  std::condition_variable changed_;
  std::string waiting_;
  bool busy_ = false;
  bool closed_ = false;
};

Outlet::~Outlet() {
  if (channel_) channel_->close();
}

void Outlet::write_to(int descriptor) {
  [[maybe_unused]] static const int registered = std::atexit(await_last_lines);
  const auto channel = std::make_shared<Channel>(descriptor, *this);
  std::thread([channel] { channel->write_until_closed(); }).detach();
  const std::scoped_lock lock(mutex_);
  if (const auto old = std::exchange(channel_, channel)) old->close();
}

void Outlet::sink_it_(const spdlog::details::log_msg& message) {
  spdlog::memory_buf_t buffer;
  formatter_->format(message, buffer);
  const std::string_view line(buffer.data(), buffer.size());
  if (!coloured_) return channel_->add(line);
  const std::size_t start = message.color_range_start;
  const std::size_t end = message.color_range_end;
  channel_->add(fmt::format("{}{}{}\033[m{}", line.substr(0, start), colour_of(message.level),
                            line.substr(start, end - start), line.substr(end)));
}

}  // namespace warmroute::telemetry
