#include "net/message_reader.hpp"

#include <algorithm>

#include "net/loop.hpp"

namespace warmroute::net {
namespace {

constexpr std::size_t parked_bytes_max = 1024;
// A fast peer could keep a read loop from ever waiting, and so hold up the worker's other connections.
constexpr unsigned reads_per_turn = 4;
constexpr std::size_t bytes_per_read_max = std::size_t{512} << 10U;

constexpr Duration room_patience = 2s;
constexpr Duration room_look_interval = 50ms;

}  // namespace

Task<bool> wait_for_room(const ByteBudget::Claim& claim) {
  for (const Time end = Clock::now() + room_patience; !claim.fits();) {
    const Time now = Clock::now();
    if (now >= end || !claim.ask_for_room(now + Pace::look_interval + room_look_interval)) co_return false;
    co_await sleep_for(room_look_interval);
  }
  co_return true;
}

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

Task<Result<Body, Fault>> MessageReader::read_whole_body(const BodyLimits& limits, Hash holder) {
  const auto length = head().content_length;
  return length && !done() ? read_sized_body(*length, limits, holder) : read_unsized_body(limits, holder);
}

Task<Status> MessageReader::receive_body(Pace& pace, const ByteBudget::Claim& claim, std::size_t bytes) {
  for (;;) {
    const Time now = Clock::now();
    if (pace.is_stalled(now) && claim.is_in_the_way(now)) co_return Fault::no_memory_for_body;
    const Time deadline = std::min(pace.deadline(), now + Pace::look_interval);
    const auto received = co_await receive(deadline, bytes);
    if (received || received.error() != Fault::timed_out || deadline == pace.deadline()) co_return received;
  }
}

// The body stays where it was received. The budget is charged for bytes that came, not for bytes promised.
Task<Result<Body, Fault>> MessageReader::read_sized_body(std::uint64_t length, const BodyLimits& limits, Hash holder) {
  if (length > limits.bytes_max) co_return Fault::body_too_large;
  Body body{.claim = ByteBudget::Claim(limits.budget, holder)};
  Pace pace(limits.patience);
  for (unpark();;) {
    if (!body.claim.grow_to(std::min<std::size_t>(input_.size(), length))) {
      const bool has_room = co_await wait_for_room(body.claim);
      if (!has_room) co_return Fault::no_memory_for_body;
      pace.restart();
    }
    if (input_.size() >= length) break;
    const auto received = co_await receive_body(pace.at(input_.size()), body.claim, length - input_.size());
    if (!received) co_return received.error();
  }
  if (const auto progress = parser_.feed({input_.data(), length}); !progress) co_return progress.error();
  body.bytes = std::move(input_);
  input_ = {};
  if (body.bytes.size() > length) input_.append(body.bytes.view().substr(length));
  body.bytes.truncate(length);
  co_return body;
}

Task<Result<Body, Fault>> MessageReader::read_unsized_body(const BodyLimits& limits, Hash holder) {
  Body body{.claim = ByteBudget::Claim(limits.budget, holder)};
  if (done()) co_return body;
  for (Pace pace(limits.patience);;) {
    const auto piece = take_body();
    if (!piece) co_return piece.error();
    const std::size_t size = body.bytes.size() + piece->size();
    if (size > limits.bytes_max) co_return Fault::body_too_large;
    body.bytes.append(*piece);
    if (!body.claim.grow_to(size)) {
      const bool has_room = co_await wait_for_room(body.claim);
      if (!has_room) co_return Fault::no_memory_for_body;
      pace.restart();
    }
    if (done()) co_return body;
    const auto received = co_await receive_body(pace.at(size), body.claim, read_bytes_);
    if (!received) co_return received.error();
  }
}

}  // namespace warmroute::net
