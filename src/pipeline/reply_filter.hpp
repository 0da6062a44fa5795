#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "apis/call.hpp"
#include "core/failover/judgement.hpp"
#include "features/tenants/tenants.hpp"
#include "net/byte_budget.hpp"
#include "net/head.hpp"
#include "pipeline/event_gate.hpp"
#include "request/attempt.hpp"
#include "wire/reply_reader.hpp"
#include "wire/usage_filter.hpp"

namespace warmroute::pipeline {

// Reads a reply's body: says what the client gets for each piece, and gathers the evidence by which the
// attempt is judged.
class ReplyFilter {
 public:
  static constexpr std::size_t event_bytes_max = std::size_t{64} << 20U;

  // Large events are held at the cost of `budget`.
  ReplyFilter(const net::Head& reply, const apis::Call& call, std::unique_ptr<apis::ReplyEditor> editor,
              net::ByteBudget* budget);

  // The replica's, as the client gets them.
  void append_fields(std::string& lines, const net::Head& reply) const;

  // For a stream whose usage the client did not ask for.
  void hide_usage_event() { usage_filter_.emplace(); }
  void hide_salt(std::unique_ptr<features::SaltMask> mask) { salt_mask_ = std::move(mask); }
  // They must outlive it.
  void rewrite_with(std::span<ReplyRewriter* const> rewriters) {
    if (events_ || (status_ == 200 && !encoded_)) rewriters_ = rewriters;
  }
  void note_that_silence_is_habit() { silence_is_habit_ = true; }
  // Such a reply has ended only if its API says so.
  void note_that_closing_ends_it() { ends_by_closing_ = true; }

  // Valid until the next call, and as long as `piece`.
  std::string_view pass(std::string_view piece, bool last);
  // Frees what has been passed.
  void settle();
  // What ends a reply that cannot go on, where its format has a way.
  std::string break_off(const wire::Problem& problem);

  [[nodiscard]] const wire::ReplyReader& seen() const { return seen_; }
  [[nodiscard]] bool carries_events() const { return events_; }
  // Its events are lines of JSON, between which no comment may stand.
  [[nodiscard]] bool carries_lines() const { return lines_; }
  [[nodiscard]] bool keeps_length() const { return !events_ && !call_.dialect().reframes && rewriters_.empty(); }
  // A rewriter passes no more of it.
  [[nodiscard]] bool has_stopped() const {
    return !rewriters_.empty() && std::ranges::any_of(rewriters_, &ReplyRewriter::has_stopped);
  }
  // An event is too large to hold, and so cannot be passed whole.
  [[nodiscard]] bool overflowed() const { return overflowed_; }
  // After the last piece: whether a stream has stopped before its finish reason, or inside an event.
  [[nodiscard]] bool cut_short() const;
  // Whether it should have generated text, vectors or scores, so that its body can be judged.
  [[nodiscard]] bool is_inference() const { return inference_; }
  // Whether the model has been seen to write.
  [[nodiscard]] bool is_generating() const { return events_ && seen_.saw_token() && seen_.saw_content(); }
  [[nodiscard]] Usage usage() const;
  // What it comes to so far.
  [[nodiscard]] core::Outcome outcome() const { return core::outcome_of(evidence()); }

 private:
  std::string_view edit(std::string_view piece) { return editor_ ? editor_->pass(piece, seen_) : piece; }
  std::string_view pass_events(std::string_view piece, bool last);
  std::string_view rewrite_body(std::string_view piece, bool last);
  [[nodiscard]] bool holds_whole_error() const;
  [[nodiscard]] bool has_ended() const { return ended_ || seen_.saw_end(); }
  [[nodiscard]] bool is_silent() const;
  [[nodiscard]] core::Evidence evidence() const;

  const apis::Call& call_;
  const std::unique_ptr<apis::ReplyEditor> editor_;  // may be null
  net::ByteBudget* const budget_;
  const unsigned status_;
  const bool lines_;
  const bool events_;
  const bool inference_;
  const bool encoded_;
  const bool web_page_;
  bool ends_by_closing_ = false;
  bool silence_is_habit_ = false;
  bool no_results_ = false;
  bool ended_ = false;
  bool overflowed_ = false;
  EventGate gate_{lines_};
  net::ByteBudget::Claim claim_;
  wire::ReplyReader seen_;
  std::optional<wire::UsageFilter> usage_filter_;
  std::unique_ptr<features::SaltMask> salt_mask_;  // only for an error
  std::span<ReplyRewriter* const> rewriters_;
  std::string tail_;  // or all of a body that is rewritten
};

}  // namespace warmroute::pipeline
