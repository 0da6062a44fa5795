// What an Exchange does while it has nothing for its client: in the queue, and until a replica's first token.

#include "proxy/exchange.hpp"
#include "proxy/problems.hpp"

namespace warmroute::proxy {

// Returns what sets the new turn, from any thread.
std::function<void()> Exchange::new_turn() {
  turn_ = std::make_shared<net::Event>();
  return [loop = &net::Loop::current(), turn = std::weak_ptr(turn_)] {
    loop->post([turn] {
      if (const auto event = turn.lock()) event->set();
    });
  };
}

net::Task<bool> Exchange::wait_in_queue() {
  record_.phase = telemetry::Phase::admit;
  auto refusal = lease_->take_turn(new_turn());
  if (!refusal && lease_->waiting()) {
    co_await turn_->wait(Clock::now() + limits().queue_timeout);
    if (client_left_) co_return false;
    if (cut_off_) co_return fail(shutting_down(), telemetry::End::gateway);
    refusal = lease_->take_turn(nullptr);
  }
  if (lease_->waiting() && !fall_back(core::Outcome::busy)) {
    outcome_ = core::Outcome::busy;
    co_return fail(refused(refusal.value_or(core::Refusal::queue_timeout), lease_->pool().name()),
                   telemetry::End::gateway);
  }
  start_first_byte_clock(Clock::now());
  co_return true;
}

void Exchange::look(Time now) {
  if (client_left_ || (relay_ && relay_->first_token_at())) {
    unlink();
    return;
  }
  const bool overdue = upstream_ && !client_.reply_began() && now - attempted_at_ >= limits().hang_timeout;
  if (overdue && !replica_hangs_ && lease_->give_up_if_hung()) {
    replica_hangs_ = true;
    upstream_->interrupt();
  }
  const Duration interval = snapshot_->settings->keep_open_interval;
  // Early rather than late: the next look may come after an outer proxy has lost patience.
  if (interval > Duration::zero() && !replica_hangs_ && now + Worker::look_interval >= commented_at_ + interval) {
    commented_at_ = now;
    keep_open();
  }
}

bool Exchange::may_open_stream_itself() const {
  return prompt_.stream && call_->route().generates() && !call_->wraps_errors() && !call_->reframes() &&
         snapshot_->settings->keep_open_interval > Duration::zero();
}

void Exchange::keep_open() {
  if (relay_ ? !relay_->between_events() || call_->reframes() : !may_open_stream_itself()) return;
  if (!relay_ && !client_.reply_began()) {
    std::string fields;
    net::append_field(fields, "content-type", "text/event-stream");
    net::append_field(fields, "cache-control", "no-cache");
    append_own_fields(fields, nullptr);
    client_.begin_reply(200, "OK", fields, std::nullopt);
  }
  // A client whose socket has no room for this has stopped reading.
  if (!client_.write_now(": waiting\n\n")) client_left();
}

// For a reply that the client cannot take as it is: it was promised a stream, or its API wraps errors.
net::Task<> Exchange::fail_with_reply() {
  unlink();
  outcome_ = relay_->outcome();
  const net::BodyLimits bounds{.bytes_max = std::size_t{16} << 10U, .patience = 1s};
  const auto body = co_await upstream_->reply().read_whole_body(bounds);
  std::string text(body ? body->bytes.view() : "");
  if (tenant_ != nullptr) text = std::string(SaltMask(body_.bytes.view()).pass(text));
  fail(unusable_reply(lease_->backend()->name, upstream_->reply().head().status, text), telemetry::End::replica);
}

}  // namespace warmroute::proxy
