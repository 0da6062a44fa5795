#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "base/time.hpp"

namespace warmroute::pool {

// One reply, which one thread writes while any number of readers, on any threads, each go at their own pace.
class SharedAnswer {
 public:
  using Wake = std::function<void()>;  // called under the answer's lock, from any thread
  using ByteCount = std::shared_ptr<std::atomic<std::uint64_t>>;

  struct Head {
    unsigned status = 0;
    std::string reason;
    std::string fields;  // lines from append_field
    std::optional<std::uint64_t> length;
  };

  enum class State : std::uint8_t { open, whole, broken, outrun };

  struct Piece {
    std::shared_ptr<const Head> head;           // null until the reply has begun
    std::shared_ptr<const std::string> keeper;  // of the next
    std::string_view bytes;
    State then = State::open;  // what follows these bytes
  };

  class Reader;

  // What it is charged leaves `all_bytes` only when it dies, in the cache or out of it.
  explicit SharedAnswer(ByteCount all_bytes) : all_bytes_(std::move(all_bytes)) {}
  SharedAnswer(const SharedAnswer&) = delete;
  SharedAnswer& operator=(const SharedAnswer&) = delete;
  ~SharedAnswer() { *all_bytes_ -= charged_bytes_; }

  // The rest is for the writer, who is woken when a reader leaves and when there may be room again.
  void set_writer(Wake wake);
  void charge(std::uint64_t bytes) { charged_bytes_ += bytes; }
  [[nodiscard]] std::uint64_t charged_bytes() const { return charged_bytes_; }
  void begin(Head head);
  void append(std::string_view bytes, State then = State::open);
  // No reader can join from now on.
  void seal();
  [[nodiscard]] bool seal_if_deserted();
  // For a sealed answer that may grow no more: forgets what the pacing reader has had, until `bytes` more fit in what
  // it was charged. False if the writer must wait for that reader.
  enum class Pace : std::uint8_t { slowest, fastest };
  [[nodiscard]] bool make_room(std::size_t bytes, Pace pace);
  // Ends a whole answer that later readers may have too.
  void keep(std::string_view last_bytes, Time now);

 private:
  struct Chunk {
    std::uint64_t start = 0;
    std::shared_ptr<std::string> bytes;  // once it is full it never changes, and readers share it
  };

  struct Place {
    Wake wake;
    std::uint64_t offset = 0;
    bool waits = false;
  };

  void add(std::string_view bytes, State then);

  const ByteCount all_bytes_;
  std::uint64_t charged_bytes_ = 0;
  std::mutex mutex_;
  std::shared_ptr<const Head> head_;
  std::deque<Chunk> chunks_;  // cut only between appends, so between events
  std::uint64_t size_ = 0;
  std::list<Place> places_;
  Wake wake_writer_;
  std::optional<Time> kept_at_;
  State state_ = State::open;
  bool sealed_ = false;
  bool writer_waits_ = false;
};

class SharedAnswer::Reader {
 public:
  // Null if the answer is sealed.
  static std::unique_ptr<Reader> join(const std::shared_ptr<SharedAnswer>& answer, const Wake& wake);

  Reader(std::shared_ptr<SharedAnswer> answer, std::list<Place>::iterator place, std::optional<Time> kept_at)
      : answer_(std::move(answer)), place_(place), kept_at_(kept_at) {}
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  // Wakes nobody, since the loops may be gone.
  ~Reader();

  // After an open piece without bytes, the reader is woken when there is more.
  Piece next();
  void leave();

  // Set if the answer was already whole when this reader joined.
  [[nodiscard]] std::optional<Time> kept_at() const { return kept_at_; }

 private:
  std::shared_ptr<SharedAnswer> answer_;
  std::list<Place>::iterator place_;
  std::optional<Time> kept_at_;
};

}  // namespace warmroute::pool
