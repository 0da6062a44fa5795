#pragma once

#include <string>
#include <string_view>

#include "net/buffer.hpp"
#include "net/byte_budget.hpp"
#include "net/pace.hpp"
#include "net/parser.hpp"
#include "net/stream.hpp"

namespace warmroute::net {

// A whole body in memory, followed by Buffer::padding_bytes.
struct Body {
  Buffer bytes;
  ByteBudget::Claim claim;
};

struct BodyLimits {
  std::size_t bytes_max = std::size_t{64} << 20U;
  Duration patience = 60s;  // without progress
  ByteBudget* budget = nullptr;
};

// For a claim that does not fit: has stalled uploads give way, and tells whether it fits after that.
Task<bool> wait_for_room(const ByteBudget::Claim& claim);

// Reads the HTTP messages of one stream, one after another.
class MessageReader {
 public:
  explicit MessageReader(Stream& stream) : stream_(stream) {}

  // `deadline` is for the first byte; the rest of the head then has `patience`.
  Task<Status> read_head(Parser::Expect expect, std::size_t bytes_max, Time deadline, Duration patience);
  [[nodiscard]] const Head& head() const { return parser_.head(); }
  // Whether any byte of this message has come.
  [[nodiscard]] bool began() const { return began_; }

  // The part of the body that has already arrived, which may be nothing. Valid until the next call.
  Result<std::string_view, Fault> take_body();
  // Waits for more to take.
  Task<Status> receive(Time deadline) { return receive(deadline, read_bytes_); }

  // `limits` must outlive the task.
  Task<Result<Body, Fault>> read_whole_body(const BodyLimits& limits, Hash holder = 0);

  [[nodiscard]] bool done() const { return parser_.done(); }
  [[nodiscard]] bool has_unread_input() const { return !input_.empty() || !parked_.empty(); }
  // What has come and is not read yet, for another protocol to go on with.
  Buffer& unread_input() {
    unpark();
    return input_;
  }

  // Gives the buffer back to the pool, if little is left in it.
  void park();

 private:
  Task<Status> receive(Time deadline, std::size_t bytes);
  Task<Status> receive_body(Pace& pace, const ByteBudget::Claim& claim, std::size_t bytes);
  void unpark();
  Task<Result<Body, Fault>> read_sized_body(std::uint64_t length, const BodyLimits& limits, Hash holder);
  Task<Result<Body, Fault>> read_unsized_body(const BodyLimits& limits, Hash holder);

  static constexpr std::size_t read_bytes_min = std::size_t{8} << 10U;
  static constexpr std::size_t read_bytes_max = std::size_t{128} << 10U;

  Stream& stream_;
  Parser parser_;
  Buffer input_;
  std::string parked_;  // what was left in input_
  std::size_t read_bytes_ = read_bytes_min;
  unsigned reads_without_waiting_ = 0;
  bool began_ = false;
};

}  // namespace warmroute::net
