#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace warmroute::net {

// A queue of bytes whose storage comes from a per-thread pool, so that a busy worker neither allocates nor faults in
// fresh pages.
class Buffer {
 public:
  // Always readable after the last byte, for SIMD parsers.
  static constexpr std::size_t padding_bytes = 64;

  Buffer() = default;
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    release();
    storage_ = std::move(other.storage_);
    capacity_ = std::exchange(other.capacity_, 0);
    begin_ = std::exchange(other.begin_, 0);
    end_ = std::exchange(other.end_, 0);
    return *this;
  }
  ~Buffer() { release(); }

  [[nodiscard]] std::string_view view() const;
  [[nodiscard]] char* data() { return storage_.get() + begin_; }
  [[nodiscard]] std::size_t size() const { return end_ - begin_; }
  [[nodiscard]] bool empty() const { return begin_ == end_; }

  // Room for at least `bytes` more; commit() then says how many were written.
  std::span<char> prepare(std::size_t bytes);
  void commit(std::size_t bytes) { end_ += bytes; }
  void append(std::string_view bytes);

  void consume(std::size_t bytes) { begin_ += bytes; }
  void truncate(std::size_t bytes) { end_ = begin_ + bytes; }

  // Empties the buffer and returns its storage to the pool.
  void release() {
    if (storage_) give_back();
  }

  struct Free {
    void operator()(char* bytes) const;
  };
  using Storage = std::unique_ptr<char, Free>;

 private:
  void give_back();

  Storage storage_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace warmroute::net
