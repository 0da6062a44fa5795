#include "wire/decompressor.hpp"

#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <algorithm>
#include <new>

namespace warmroute::wire {
namespace {

// Input can cost time without giving any output.
constexpr std::size_t input_bytes_per_step = std::size_t{64} << 10U;
constexpr int gzip_window_bits = MAX_WBITS + 16;
constexpr std::size_t inflater_bytes = std::size_t{40} << 10U;
constexpr int zstd_window_bits_max = 23;
constexpr std::size_t zstd_bytes_beside_window = std::size_t{512} << 10U;  // tables, and a block each way

// Or a skippable one. The library may also read the formats from before zstd 1.0, whose windows it does not limit.
bool may_begin_zstd_frame(char first) { return first == 0x28 || (first >= 0x50 && first <= 0x5f); }

class Inflater final : public Decompressor {
 public:
  explicit Inflater(int window_bits) {
    if (inflateInit2(&stream_, window_bits) != Z_OK) throw std::bad_alloc();
  }
  ~Inflater() override { inflateEnd(&stream_); }

  [[nodiscard]] std::size_t working_bytes(std::size_t /*written_bytes*/) const override { return inflater_bytes; }

 private:
  std::optional<Progress> decode(std::string_view input, std::span<char> room) override {
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(room.data());
    stream_.avail_out = static_cast<uInt>(room.size());
    const int result = inflate(&stream_, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END) return std::nullopt;
    const Progress progress{input.size() - stream_.avail_in, room.size() - stream_.avail_out, result == Z_STREAM_END};
    if (progress.frame_ended) inflateReset(&stream_);
    return progress;
  }

  z_stream stream_{};
};

class ZstdDecompressor final : public Decompressor {
 public:
  ZstdDecompressor() {
    if (!context_) throw std::bad_alloc();
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, zstd_window_bits_max);
  }

  [[nodiscard]] bool wants_larger_window() const override {
    return ZSTD_getErrorCode(last_result_) == ZSTD_error_frameParameter_windowTooLarge;
  }
  [[nodiscard]] std::size_t working_bytes(std::size_t written_bytes) const override {
    return std::min(ZSTD_sizeof_DCtx(context_.get()), zstd_bytes_beside_window + written_bytes);
  }

 private:
  std::optional<Progress> decode(std::string_view input, std::span<char> room) override {
    if (last_result_ == 0 && !input.empty() && !may_begin_zstd_frame(input.front())) return std::nullopt;
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    last_result_ = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(last_result_) != 0) return std::nullopt;
    return Progress{from.pos, to.pos, last_result_ == 0};
  }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::size_t last_result_ = 0;  // 0 between frames
};

}  // namespace

std::unique_ptr<Decompressor> Decompressor::of(std::string_view coding) {
  if (coding == "gzip" || coding == "x-gzip") return std::make_unique<Inflater>(gzip_window_bits);
  if (coding == "deflate") return std::make_unique<Inflater>(MAX_WBITS);
  if (coding == "zstd") return std::make_unique<ZstdDecompressor>();
  return nullptr;
}

std::optional<std::size_t> Decompressor::step(std::string_view& input, std::span<char> room) {
  std::string_view slice = input.substr(0, input_bytes_per_step);
  std::size_t written = 0;
  do {
    const auto progress = decode(slice, room.subspan(written));
    if (!progress || (progress->read_bytes == 0 && progress->written_bytes == 0 && !progress->frame_ended)) {
      return std::nullopt;
    }
    slice.remove_prefix(progress->read_bytes);
    input.remove_prefix(progress->read_bytes);
    written += progress->written_bytes;
    done_ = progress->frame_ended && input.empty();
  } while (!slice.empty() && written < room.size());
  return written;
}

}  // namespace warmroute::wire
