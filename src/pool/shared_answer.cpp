#include "pool/shared_answer.hpp"

#include <algorithm>
#include <utility>

namespace warmroute::pool {
namespace {

constexpr std::size_t answer_chunk_bytes = std::size_t{16} << 10U;

}  // namespace

void SharedAnswer::set_writer(Wake wake) {
  const std::scoped_lock lock(mutex_);
  wake_writer_ = std::move(wake);
}

void SharedAnswer::begin(Head head) {
  const std::scoped_lock lock(mutex_);
  head_ = std::make_shared<const Head>(std::move(head));
}

void SharedAnswer::append(std::string_view bytes, State then) {
  const std::scoped_lock lock(mutex_);
  sealed_ = sealed_ || then != State::open;
  add(bytes, then);
}

void SharedAnswer::keep(std::string_view last_bytes, Time now) {
  const std::scoped_lock lock(mutex_);
  sealed_ = false;  // SDKs leave at [DONE], which deserts an answer that then turns out whole
  kept_at_ = now;
  add(last_bytes, State::whole);
  if (!chunks_.empty() && chunks_.back().bytes->size() < answer_chunk_bytes) chunks_.back().bytes->shrink_to_fit();
}

void SharedAnswer::add(std::string_view bytes, State then) {
  if (!bytes.empty()) {
    if (chunks_.empty() || chunks_.back().bytes->size() >= answer_chunk_bytes) {
      chunks_.push_back({.start = size_, .bytes = std::make_shared<std::string>()});
    }
    std::string& last = chunks_.back().bytes->append(bytes);
    if (last.size() >= answer_chunk_bytes) last.shrink_to_fit();
    size_ += bytes.size();
  }
  state_ = then;
  for (Place& place : places_) {
    if (std::exchange(place.waits, false)) place.wake();
  }
}

void SharedAnswer::seal() {
  const std::scoped_lock lock(mutex_);
  sealed_ = true;
}

bool SharedAnswer::seal_if_deserted() {
  const std::scoped_lock lock(mutex_);
  if (!places_.empty() || state_ != State::open) return false;
  sealed_ = true;
  return true;
}

bool SharedAnswer::make_room(std::size_t bytes, Pace pace) {
  const std::scoped_lock lock(mutex_);
  const auto [slowest, fastest] = std::ranges::minmax_element(places_, {}, &Place::offset);
  const auto pacer = pace == Pace::slowest ? slowest : fastest;
  const std::uint64_t read = pacer == places_.end() ? size_ : pacer->offset;
  const auto overflows = [&] { return !chunks_.empty() && size_ + bytes - chunks_.front().start > charged_bytes_; };
  while (overflows() && chunks_.front().start + chunks_.front().bytes->size() <= read) chunks_.pop_front();
  // What has no room at all goes straight to a reader who is ready for it.
  const bool has_no_room = chunks_.empty() && bytes > charged_bytes_;
  const auto is_ready = [read](const Place& place) { return place.offset == read && place.waits; };
  writer_waits_ = overflows() || (has_no_room && !places_.empty() && std::ranges::none_of(places_, is_ready));
  return !writer_waits_;
}

std::unique_ptr<SharedAnswer::Reader> SharedAnswer::Reader::join(const std::shared_ptr<SharedAnswer>& answer,
                                                                 const Wake& wake) {
  const std::scoped_lock lock(answer->mutex_);
  if (answer->sealed_) return nullptr;
  const auto place = answer->places_.insert(answer->places_.end(), Place{.wake = wake});
  return std::make_unique<Reader>(answer, place, answer->kept_at_);
}

SharedAnswer::Reader::~Reader() {
  if (!answer_) return;
  const std::scoped_lock lock(answer_->mutex_);
  answer_->places_.erase(place_);
}

void SharedAnswer::Reader::leave() {
  const auto answer = std::exchange(answer_, nullptr);
  const std::scoped_lock lock(answer->mutex_);
  answer->places_.erase(place_);
  if (answer->wake_writer_) answer->wake_writer_();
}

SharedAnswer::Piece SharedAnswer::Reader::next() {
  SharedAnswer& answer = *answer_;
  const std::scoped_lock lock(answer.mutex_);
  Piece piece{.head = answer.head_, .keeper = {}, .bytes = {}};
  std::uint64_t& offset = place_->offset;
  if (offset < answer.size_) {
    const auto after = std::ranges::upper_bound(answer.chunks_, offset, {}, &Chunk::start);
    if (after == answer.chunks_.begin()) {
      piece.then = State::outrun;
      return piece;
    }
    const Chunk& chunk = *std::prev(after);
    piece.keeper = chunk.bytes;
    piece.bytes = std::string_view(*chunk.bytes).substr(offset - chunk.start);
    if (chunk.bytes->size() < answer_chunk_bytes) {
      piece.keeper = std::make_shared<const std::string>(piece.bytes);
      piece.bytes = *piece.keeper;
    }
    offset += piece.bytes.size();
  }
  if (std::exchange(answer.writer_waits_, false) && answer.wake_writer_) answer.wake_writer_();
  if (offset == answer.size_) piece.then = answer.state_;
  place_->waits = piece.bytes.empty();
  return piece;
}

}  // namespace warmroute::pool
