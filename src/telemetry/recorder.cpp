#include "telemetry/recorder.hpp"

#include <utility>

#include "telemetry/recording_file.hpp"

namespace warmroute::telemetry {
namespace {

// Polling spares the workers a wake-up call for each request. A crash loses this much.
constexpr Duration write_interval = 100ms;

// Load that was shed is still demand.
bool refused_as_wrong(unsigned status) { return status >= 400 && status < 500 && status != 429; }

}  // namespace

Result<std::unique_ptr<Recorder>> Recorder::open(const std::string& path, std::size_t queued_bytes_max) {
  auto file = RecordingFile::create(path);
  if (!file) return file.error();
  return std::make_unique<Recorder>(std::move(*file), queued_bytes_max);
}

Recorder::Recorder(std::unique_ptr<RecordingFile> file, std::size_t queued_bytes_max)
    : file_(std::move(file)), queued_bytes_max_(queued_bytes_max), thread_([this] { write_until_stopped(); }) {}

Recorder::~Recorder() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  stop_asked_.notify_one();
  thread_.join();
}

void Recorder::add(Time arrived, Fingerprint prompt, const RequestRecord& record) {
  if (prompt.blocks.empty() || refused_as_wrong(record.status)) return;
  const std::size_t bytes = sizeof(Item) + prompt.model.size() + (prompt.blocks.size() * sizeof(Block));
  const std::scoped_lock lock(mutex_);
  if (queued_bytes_ + bytes > queued_bytes_max_) {
    ++dropped_;
    return;
  }
  queued_bytes_ += bytes;
  queue_.push_back({.arrived = arrived - started_, .prompt = std::move(prompt), .usage = record.usage});
}

void Recorder::write_until_stopped() {
  std::uint64_t noted = 0;
  for (bool last = false; !last;) {
    std::vector<Item> items;
    {
      std::unique_lock lock(mutex_);
      last = stop_asked_.wait_for(lock, write_interval, [this] { return stopping_; });
      items.swap(queue_);
      queued_bytes_ = 0;
    }
    for (const Item& item : items) {
      if (!file_->write_request(item.arrived, item.prompt, item.usage)) ++dropped_;
    }
    if (const std::uint64_t dropped = dropped_; dropped > noted && file_->write_dropped(dropped - noted))
      noted = dropped;
  }
}

}  // namespace warmroute::telemetry
