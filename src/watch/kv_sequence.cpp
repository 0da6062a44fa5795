#include "watch/kv_sequence.hpp"

#include "wire/kv_batch.hpp"

namespace warmroute::watch {

// A feed has no epoch, and a new process may have passed the old one's number. But batches carry their time, so only
// the old process can repeat our last one.
void KvSequence::connected() {
  sink_->connected(true);
  if (can_replay_) ask(/*checks_identity=*/next_ > 0);
}

void KvSequence::disconnected() {
  last_live_.reset();
  replayed_below_ = 0;
  replay_.reset();
  request_.reset();
  held_.reset();
  sink_->connected(false);
}

void KvSequence::live(std::uint64_t number, std::string_view payload) {
  const auto before = std::exchange(last_live_, number);
  if (number < next_) {
    const bool was_replayed = number < replayed_below_ && (!before || number > *before);
    const bool is_repeat = number == before && hash_bytes(payload) == last_digest_;
    if (was_replayed || is_repeat) return;
    start_over();
  }
  if (number > next_ && can_replay_) {
    held_ = Held{.number = number, .payload = std::string(payload)};
    ask();
  } else {
    deliver(number, payload);
  }
}

void KvSequence::replayed(std::uint64_t number, std::string_view payload) {
  if (!replay_) return;
  if (std::exchange(replay_->checks_identity, false) && number + 1 == next_ && hash_bytes(payload) != last_digest_) {
    start_over();
    ask();
  } else if (number > next_ && replay_->made_progress) {
    ask();  // the engine's socket drops part of a long answer
  } else if (number >= next_) {
    if (held_ && held_->number < number) deliver(held_->number, held_->payload);
    deliver(number, payload);
    replay_->made_progress = true;
    replayed_below_ = next_;
  }
}

void KvSequence::replay_ended() {
  if (replay_ && replay_->checks_identity) {  // this process has not come as far as our last batch
    start_over();
    ask();
  } else {
    finish_replay();
  }
}

void KvSequence::replay_timed_out() {
  if (replay_ && replay_->made_progress) {
    ask();
  } else {
    finish_replay();
  }
}

void KvSequence::ask(bool checks_identity) {
  replay_ = Replay{.checks_identity = checks_identity};
  request_ = checks_identity ? next_ - 1 : next_;
}

void KvSequence::finish_replay() {
  replay_.reset();
  if (const auto held = std::exchange(held_, std::nullopt)) deliver(held->number, held->payload);
}

void KvSequence::start_over() {
  next_ = 0;
  replayed_below_ = 0;
  sink_->restarted();
}

void KvSequence::deliver(std::uint64_t number, std::string_view payload) {
  if (number < next_) return;
  if (std::exchange(has_history_, true) && number > next_) sink_->lost();
  next_ = number + 1;
  last_digest_ = hash_bytes(payload);
  const wire::KvBatch batch = wire::read_kv_batch(payload);
  if (batch.malformed + batch.of_unknown_type > 0) sink_->skipped(batch.malformed, batch.of_unknown_type);
  if (!batch.events.empty()) sink_->batch(batch.events);
}

}  // namespace warmroute::watch
