#include "net/buffer.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <new>
#include <tuple>
#include <utility>
#include <vector>

namespace warmroute::net {
namespace {

constexpr std::size_t capacity_min = std::size_t{16} << 10U;
constexpr std::size_t size_classes = 9;  // powers of two up to 4 MiB; larger storage is not kept
constexpr std::size_t pooled_bytes_max = std::size_t{16} << 20U;

// Large storage grows by remapping its pages, which takes no time. A copy would hold up the loop.
void reallocate(Buffer::Storage& storage, std::size_t capacity) {
  void* bytes = std::realloc(storage.get(), capacity + Buffer::padding_bytes);  // NOLINT(cppcoreguidelines-no-malloc)
  if (bytes == nullptr) throw std::bad_alloc();
  std::ignore = storage.release();
  storage.reset(static_cast<char*>(bytes));
}

class Pool {
 public:
  Buffer::Storage take(std::size_t capacity) {
    auto* shelf = shelf_for(capacity);
    Buffer::Storage storage;
    if (shelf == nullptr || shelf->empty()) {
      reallocate(storage, capacity);
      return storage;
    }
    storage = std::move(shelf->back());
    shelf->pop_back();
    pooled_bytes_ -= capacity;
    return storage;
  }

  void give(Buffer::Storage storage, std::size_t capacity) {
    auto* shelf = shelf_for(capacity);
    if (shelf == nullptr || pooled_bytes_ + capacity > pooled_bytes_max) return;
    shelf->push_back(std::move(storage));
    pooled_bytes_ += capacity;
  }

 private:
  std::vector<Buffer::Storage>* shelf_for(std::size_t capacity) {
    const auto size_class = static_cast<std::size_t>(std::countr_zero(capacity / capacity_min));
    return size_class < size_classes ? &shelves_.at(size_class) : nullptr;
  }

  std::array<std::vector<Buffer::Storage>, size_classes> shelves_;
  std::size_t pooled_bytes_ = 0;
};

thread_local Pool pool;

}  // namespace

void Buffer::Free::operator()(char* bytes) const { std::free(bytes); }  // NOLINT(cppcoreguidelines-no-malloc)

std::string_view Buffer::view() const {
  static constexpr std::array<char, padding_bytes> padding_alone{};
  return {storage_ ? storage_.get() + begin_ : padding_alone.data(), size()};
}

std::span<char> Buffer::prepare(std::size_t bytes) {
  if (capacity_ - end_ < bytes && begin_ == 0 && capacity_ >= (capacity_min << (size_classes - 1))) {
    const std::size_t capacity = std::bit_ceil(end_ + bytes);
    reallocate(storage_, capacity);
    capacity_ = capacity;
  } else if (capacity_ - end_ < bytes) {
    Buffer larger;
    larger.capacity_ = std::bit_ceil(std::max(capacity_min, size() + bytes));
    larger.storage_ = pool.take(larger.capacity_);
    larger.end_ = view().copy(larger.data(), size());
    *this = std::move(larger);
  }
  return {storage_.get() + end_, capacity_ - end_};
}

void Buffer::append(std::string_view bytes) { commit(bytes.copy(prepare(bytes.size()).data(), bytes.size())); }

void Buffer::give_back() {
  pool.give(std::move(storage_), capacity_);
  capacity_ = begin_ = end_ = 0;
}

}  // namespace warmroute::net
