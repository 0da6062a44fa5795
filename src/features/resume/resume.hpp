#pragma once

#include <memory>
#include <optional>

#include "features/resume/terms.hpp"
#include "features/resume/transcript.hpp"
#include "request/request.hpp"

namespace warmroute::features {

// Lets another replica finish a stream whose own has died or is drained. It lasts over a request's attempts.
class Resumption final : public ReplyRewriter {
 public:
  explicit Resumption(Request& request) : request_(request) {}

  [[nodiscard]] static bool is_wanted(const Request& request) {
    return request.prompt.stream && request.lease().pool().resumes_streams.load(std::memory_order_relaxed);
  }

  // Before each attempt is sent. False if it would not go on exactly where the client's stream has stopped.
  Task<bool> prepare();

  [[nodiscard]] bool can_resume() const { return transcript_ && transcript_->can_resume(); }
  [[nodiscard]] bool has_begun() const {
    return transcript_ && !transcript_->is_empty() && request_.client.reply_began();
  }
  // True if the stream has been stopped, since its replica is drained and another is sure to take it up.
  bool leave_if_drained();
  [[nodiscard]] bool has_left() const { return has_left_; }
  // Adds what the engine said, if the client has not got that.
  [[nodiscard]] wire::Problem explain(wire::Problem problem) const;

  std::string_view pass_events(std::string_view events, bool last) override;
  [[nodiscard]] bool has_stopped() const override { return transcript_->has_stopped(); }

 private:
  void begin();
  Task<bool> give_ids();
  Task<bool> has_held_nothing_back();

  Request& request_;
  std::optional<ResumeTerms> terms_;
  std::optional<Transcript> transcript_;
  net::ByteBudget::Claim claim_;
  bool has_left_ = false;
};

}  // namespace warmroute::features
