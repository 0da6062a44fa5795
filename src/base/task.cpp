#include "base/task.hpp"

#include <array>
#include <new>

namespace warmroute {
namespace {

constexpr std::size_t frame_step_bytes = 64;
// AddressSanitizer should see every frame's end.
#ifdef WARMROUTE_SANITIZED
constexpr std::size_t kept_frames_max = 0;
#else
constexpr std::size_t kept_frames_max = 64;
#endif

// Freed frames of one size, each of which points to the next.
struct FrameShelf {
  FrameShelf() = default;
  FrameShelf(const FrameShelf&) = delete;
  FrameShelf& operator=(const FrameShelf&) = delete;
  ~FrameShelf() {
    while (top != nullptr) ::operator delete(take());
    count = kept_frames_max;
  }

  void* take() {
    --count;
    return std::exchange(top, *static_cast<void**>(top));
  }
  void put(void* frame) {
    ++count;
    new (frame) void*(std::exchange(top, frame));
  }

  void* top = nullptr;
  std::size_t count = 0;
};

thread_local std::array<FrameShelf, 64> frame_shelves;

}  // namespace

void* TaskFrame::operator new(std::size_t bytes) {
  const std::size_t size = bytes / frame_step_bytes;
  if (size < frame_shelves.size() && frame_shelves[size].top != nullptr) return frame_shelves[size].take();
  return ::operator new((size + 1) * frame_step_bytes);
}

void TaskFrame::operator delete(void* frame, std::size_t bytes) {
  const std::size_t size = bytes / frame_step_bytes;
  if (size >= frame_shelves.size() || frame_shelves[size].count == kept_frames_max) return ::operator delete(frame);
  frame_shelves[size].put(frame);
}

}  // namespace warmroute
