#include "telemetry/recorder.hpp"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "telemetry/log.hpp"
#include "telemetry/recording_file.hpp"

namespace warmroute::telemetry {
namespace {

// Polling spares the workers a wake-up call for each request. A crash loses this much.
constexpr Duration write_interval = 100ms;
constexpr Duration stopping_patience = 2s;

// Load that was shed is still demand.
bool refused_as_wrong(unsigned status) { return status >= 400 && status < 500 && status != 429; }

}  // namespace

struct Recorder::Queue {
  struct Item {
    Duration arrived{};
    Fingerprint prompt;
    Usage usage;
  };

  void write_until_stopped(RecordingFile& file);

  std::atomic<std::uint64_t> dropped = 0;
  std::mutex mutex;
  std::condition_variable stop_asked;
  std::vector<Item> items;
  std::size_t bytes = 0;
  bool stopping = false;
};

Result<std::unique_ptr<Recorder>> Recorder::open(const std::string& path, std::size_t queued_bytes_max) {
  auto file = RecordingFile::create(path);
  if (!file) return file.error();
  return std::make_unique<Recorder>(std::move(*file), queued_bytes_max);
}

Recorder::Recorder(std::unique_ptr<RecordingFile> file, std::size_t queued_bytes_max)
    : queued_bytes_max_(queued_bytes_max), queue_(std::make_shared<Queue>()) {
  std::packaged_task<void()> writing([queue = queue_, file = std::move(file)] { queue->write_until_stopped(*file); });
  written_ = writing.get_future();
  std::thread(std::move(writing)).detach();
}

Recorder::~Recorder() {
  {
    const std::scoped_lock lock(queue_->mutex);
    queue_->stopping = true;
  }
  queue_->stop_asked.notify_one();
  if (written_.wait_for(stopping_patience) == std::future_status::ready) return;
  log_line(Level::warning, "record: the file takes no more lines, so its last requests are missing");
}

std::uint64_t Recorder::dropped_lines() const { return queue_->dropped; }

void Recorder::add(Time arrived, Fingerprint prompt, const RequestRecord& record) {
  if (prompt.blocks.empty() || refused_as_wrong(record.status)) return;
  const std::size_t bytes = sizeof(Queue::Item) + prompt.model.size() + (prompt.blocks.size() * sizeof(Block));
  const std::scoped_lock lock(queue_->mutex);
  if (queue_->bytes + bytes > queued_bytes_max_) {
    ++queue_->dropped;
    return;
  }
  queue_->bytes += bytes;
  queue_->items.push_back({.arrived = arrived - started_, .prompt = std::move(prompt), .usage = record.usage});
}

void Recorder::Queue::write_until_stopped(RecordingFile& file) {
  std::uint64_t noted = 0;
  std::uint64_t logged = 0;
  for (bool last = false; !last;) {
    std::vector<Item> taken;
    {
      std::unique_lock lock(mutex);
      last = stop_asked.wait_for(lock, write_interval, [this] { return stopping; });
      taken.swap(items);
      bytes = 0;
    }
    bool flows = false;
    for (const Item& item : taken) {
      flows = file.write_request(item.arrived, item.prompt, item.usage);
      if (!flows) ++dropped;
    }
    const std::uint64_t missing = dropped;
    if (missing > noted && file.write_dropped(missing - noted)) noted = missing;
    if (!flows || last || missing == logged) continue;
    log(Level::warning, "the recording flows again; {} of its lines were dropped", missing - logged);
    logged = missing;
  }
}

}  // namespace warmroute::telemetry
