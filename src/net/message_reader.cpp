#include "net/message_reader.hpp"

#include <algorithm>

namespace warmroute::net {
namespace {

constexpr std::size_t parked_bytes_max = 1024;
// A fast peer could keep a read loop from ever waiting, and so hold up the worker's other connections.
constexpr unsigned reads_per_turn = 4;
constexpr std::size_t bytes_per_read_max = std::size_t{512} << 10U;

// Progress is a thousandth more of a body, so that a trickle cannot keep a large one in memory for ever.
class BodyDeadline {
 public:
  Time after(std::size_t received_bytes, Duration patience) {
    if (received_bytes >= progress_at_bytes_) {
      progress_at_bytes_ = received_bytes + (received_bytes / 1000) + 1;
      deadline_ = Clock::now() + patience;
    }
    return deadline_;
  }

 private:
  std::size_t progress_at_bytes_ = 0;
  Time deadline_;
};

}  // namespace

Task<Status> MessageReader::read_head(Parser::Expect expect, std::size_t bytes_max, Time deadline, Duration patience) {
  // A peer's messages tend to be alike, so this usually takes a whole one in one read.
  read_bytes_ = std::min<std::uint64_t>(read_bytes_min + head().content_length.value_or(0), read_bytes_max);
  parser_.start(expect, bytes_max);
  began_ = false;
  for (unpark();;) {
    // Some clients end a body with a line break that they do not count.
    if (expect == Parser::Expect::request && !began_ && !input_.empty()) {
      input_.consume(std::min(input_.view().find_first_not_of("\r\n"), input_.size()));
    }
    if (!input_.empty()) {
      const auto progress = parser_.feed({input_.data(), input_.size()});
      const bool first_bytes = !std::exchange(began_, true);
      if (!progress) co_return progress.error();
      input_.consume(progress->consumed_bytes);
      if (parser_.has_head()) co_return Status{};
      if (first_bytes) deadline = Clock::now() + patience;
    }
    const auto received = co_await receive(deadline);
    if (!received) co_return received;
  }
}

Result<std::string_view, Fault> MessageReader::take_body() {
  unpark();
  const auto progress = parser_.feed({input_.data(), input_.size()});
  if (!progress) return progress.error();
  const auto piece = input_.view().substr(0, progress->body_bytes);
  input_.consume(progress->consumed_bytes);
  return piece;
}

Task<Status> MessageReader::receive(Time deadline, std::size_t bytes) {
  for (;;) {
    if (!stream_.may_have_input() || ++reads_without_waiting_ >= reads_per_turn) {
      reads_without_waiting_ = 0;
      park();
      const auto ready = co_await stream_.wait_for_input(deadline);
      if (!ready) co_return ready;
    }
    unpark();
    const auto room = input_.prepare(bytes);
    const auto count = stream_.read_now(room.first(std::min(room.size(), bytes_per_read_max)));
    if (!count) {
      if (stream_.ended_cleanly()) parser_.feed_end();
      if (done()) co_return Status{};
      co_return count.error();
    }
    input_.commit(*count);
    if (stream_.may_have_input()) read_bytes_ = std::min(2 * read_bytes_, read_bytes_max);
    if (*count > 0) co_return Status{};
  }
}

void MessageReader::park() {
  if (input_.size() > parked_bytes_max) return;
  if (!input_.empty()) parked_.append(input_.view());
  input_.release();
}

void MessageReader::unpark() {
  if (parked_.empty()) return;
  input_.append(parked_);
  parked_.clear();
}

Task<Result<Body, Fault>> MessageReader::read_whole_body(const BodyLimits& limits) {
  const auto length = head().content_length;
  return length && !done() ? read_sized_body(*length, limits) : read_unsized_body(limits);
}

// The body stays where it was received. The budget is charged for bytes that came, not for bytes promised.
Task<Result<Body, Fault>> MessageReader::read_sized_body(std::uint64_t length, const BodyLimits& limits) {
  if (length > limits.bytes_max) co_return Fault::body_too_large;
  Body body{.claim = ByteBudget::Claim(limits.budget)};
  BodyDeadline deadline;
  for (unpark();;) {
    if (!body.claim.grow_to(std::min<std::size_t>(input_.size(), length))) co_return Fault::no_memory_for_body;
    if (input_.size() >= length) break;
    const auto received = co_await receive(deadline.after(input_.size(), limits.patience), length - input_.size());
    if (!received) co_return received.error();
  }
  if (const auto progress = parser_.feed({input_.data(), length}); !progress) co_return progress.error();
  body.bytes = std::move(input_);
  input_ = {};
  if (body.bytes.size() > length) input_.append(body.bytes.view().substr(length));
  body.bytes.truncate(length);
  co_return body;
}

Task<Result<Body, Fault>> MessageReader::read_unsized_body(const BodyLimits& limits) {
  Body body{.claim = ByteBudget::Claim(limits.budget)};
  if (done()) co_return body;
  for (BodyDeadline deadline;;) {
    const auto piece = take_body();
    if (!piece) co_return piece.error();
    const std::size_t size = body.bytes.size() + piece->size();
    if (size > limits.bytes_max) co_return Fault::body_too_large;
    if (!body.claim.grow_to(size)) co_return Fault::no_memory_for_body;
    body.bytes.append(*piece);
    if (done()) co_return body;
    const auto received = co_await receive(deadline.after(size, limits.patience));
    if (!received) co_return received.error();
  }
}

}  // namespace warmroute::net
