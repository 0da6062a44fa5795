#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace warmroute::wire {

// Undoes one of HTTP's content codings, a step at a time.
class Decompressor {
 public:
  // For "gzip", "x-gzip", "deflate" and "zstd". Otherwise null.
  static std::unique_ptr<Decompressor> of(std::string_view coding);

  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  // Takes a bounded part off the front of `input`, which is all that remains, and tells how much it wrote to `room`,
  // which is not empty. Nothing if the input is corrupt or cut short.
  std::optional<std::size_t> step(std::string_view& input, std::span<char> room);
  // Whether the last step ended the input, and all of it has been written.
  [[nodiscard]] bool done() const { return done_; }
  // After a step that gave nothing: whether the input asks for a window of over 8 MiB, HTTP's limit for zstd.
  [[nodiscard]] virtual bool wants_larger_window() const { return false; }
  // The memory of its own that it has touched once it has written so much. Known only after the first step.
  [[nodiscard]] virtual std::size_t working_bytes(std::size_t written_bytes) const = 0;

 protected:
  struct Progress {
    std::size_t read_bytes = 0;
    std::size_t written_bytes = 0;
    bool frame_ended = false;  // another may follow
  };

 private:
  virtual std::optional<Progress> decode(std::string_view input, std::span<char> room) = 0;

  bool done_ = false;
};

}  // namespace warmroute::wire
