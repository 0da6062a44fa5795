#include "features/response_cache/shared_call.hpp"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "features/response_cache/key.hpp"

namespace warmroute::features {
namespace {

using AnswerState = pool::SharedAnswer::State;

constexpr std::uint64_t answer_overhead_bytes = 1536;  // its objects, and its nodes in the cache

// Failures that engines report under a status of 200. Inside generated text the quotes would be escaped.
constexpr auto failure_words =
    std::to_array<std::string_view>({R"("finish_reason":"abort")", R"("finish_reason":"error")", R"("error":{)",
                                     R"("error":")", R"("object":"error")", R"("status":"failed")"});
constexpr std::size_t failure_word_bytes_max = 32;
constexpr std::size_t tail_capacity_max = 1024;

}  // namespace

void SharedCall::start(Request& first, Order order) {
  const auto call = std::make_shared<SharedCall>(first, std::move(order));
  call->order_.answer->set_writer([loop = &net::Loop::current(), weak = std::weak_ptr(call)] {
    loop->post([weak] {
      if (const auto alive = weak.lock()) alive->look_at_readers();
    });
  });
  net::spawn(run(call));
}

SharedCall::SharedCall(Request& first, Order order)
    : worker_(first.worker.shared_from_this()),
      order_(std::move(order)),
      request_head_(first.client.request()),
      request_(first, *this, std::exchange(first.body, Body())) {
  request_.report.record.response_cache = telemetry::Repeat::miss;
}

SharedCall::~SharedCall() { order_.answer->set_writer(nullptr); }

Task<> SharedCall::run(std::shared_ptr<SharedCall> call) {
  try {
    co_await call->order_.serve(call->request_, call->order_.pool);
  } catch (...) {
    call->break_off();
    throw;
  }
  call->break_off();
}

void SharedCall::break_off() {
  if (std::exchange(ended_, true)) return;
  cache().forget(order_.key, *order_.answer);
  order_.answer->append({}, AnswerState::broken);
}

void SharedCall::begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                             std::optional<std::uint64_t> length) {
  head_ = {.status = status, .reason = std::string(reason), .fields = std::string(fields), .length = length};
}

// Judges a piece before any reader has it, so that a client who retries at once cannot join a failure.
void SharedCall::take(std::string_view piece) {
  std::uint64_t bytes = piece.size();
  if (!std::exchange(began_, true)) {
    bytes += answer_overhead_bytes + head_.fields.size();
    worth_keeping_ = head_.status == 200;
    order_.answer->begin(std::move(head_));
  }
  fits_ = fits_ && cache().charge(*order_.answer, bytes);
  worth_keeping_ = worth_keeping_ && fits_ && reply_is_sound() && !reports_failure(piece);
  if (!worth_keeping_) order_.answer->seal();
}

bool SharedCall::reports_failure(std::string_view piece) {
  std::ranges::remove_copy(piece, std::back_inserter(tail_), ' ');
  const bool found =
      std::ranges::any_of(failure_words, [this](auto word) { return tail_.find(word) != std::string::npos; });
  tail_.erase(0, tail_.size() - std::min(tail_.size(), failure_word_bytes_max));
  if (tail_.capacity() > tail_capacity_max) tail_.shrink_to_fit();
  return found;
}

bool SharedCall::write_now(std::string_view piece) {
  take(piece);
  order_.answer->append(piece);
  return true;
}

Task<net::Status> SharedCall::write(std::string_view piece) {
  take(piece);
  while (!fits_) {
    using Pace = pool::SharedAnswer::Pace;
    // In a burst even a good reader falls behind for a moment.
    const bool patient = patience_ > Duration::zero();
    if (order_.answer->make_room(piece.size(), patient ? Pace::slowest : Pace::fastest)) break;
    const Time since = Clock::now();
    const Time deadline = patient ? since + patience_ : never;
    readers_moved_.reset();
    co_await readers_moved_.wait(deadline);
    patience_ -= Clock::now() - since;
  }
  order_.answer->append(piece);
  co_return net::Status();
}

Task<net::Status> SharedCall::write_last(std::string_view piece) {
  take(piece);
  ended_ = true;
  if (worth_keeping_) {
    cache().keep(order_.key, *order_.answer, piece);
  } else {
    cache().forget(order_.key, *order_.answer);
    order_.answer->append(piece, AnswerState::whole);
  }
  co_return net::Status();
}

void SharedCall::on_hangup(std::function<void()> callback) {
  on_hangup_ = std::move(callback);
  if (deserted_ && on_hangup_) std::exchange(on_hangup_, nullptr)();
}

void SharedCall::look_at_readers() {
  readers_moved_.set();
  deserted_ = deserted_ || order_.answer->seal_if_deserted();
  if (deserted_ && on_hangup_) std::exchange(on_hangup_, nullptr)();
}

// Whether the reply so far may be given to others later.
bool SharedCall::reply_is_sound() const {
  if (!request_.report.error_code.empty() || (request_.attempt.lease && &request_.lease().pool() != order_.pool))
    return false;
  const RelayedReply* relay = request_.attempt.reply;
  if (relay == nullptr) return true;  // our own comments
  const net::Head& reply = relay->head();
  // A plain body that ends with its connection may have been cut, and a compressed one may hide an error.
  const bool framed = relay->carries_events() || reply.chunked || reply.content_length;
  const bool readable =
      net::equals_ignoring_case(reply.fields.find("content-encoding").value_or("identity"), "identity");
  return relay->outcome() == core::Outcome::served && framed && readable && !has_cache_directive(reply, "no-store");
}

}  // namespace warmroute::features
