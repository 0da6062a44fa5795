#include "pipeline/reply_filter.hpp"

#include "apis/fields.hpp"
#include "wire/json_view.hpp"

namespace warmroute::pipeline {
namespace {

constexpr std::size_t uncounted_event_bytes_max = std::size_t{64} << 10U;
constexpr std::size_t no_results_bytes_max = 1024;

// A container's own format may mean anything by "error", and a stored response may tell of an old one.
bool asks_for_inference(const apis::Route& route) {
  return route.api != prompt::Api::other && route.api != prompt::Api::bytes;
}

bool is_line_stream(const net::Head& reply, const apis::Route& route) {
  return route.streams_lines() && reply.fields.find("content-type").value_or("").starts_with("application/x-ndjson") &&
         reply.fields.find("content-encoding").value_or("identity") == "identity";
}

}  // namespace

ReplyFilter::ReplyFilter(const net::Head& reply, const apis::Call& call, std::unique_ptr<apis::ReplyEditor> editor,
                         net::ByteBudget* budget)
    : call_(call),
      editor_(std::move(editor)),
      budget_(budget),
      status_(reply.status),
      lines_(reply.status < 300 && is_line_stream(reply, call.route())),
      events_(lines_ || (reply.status < 300 && apis::is_event_stream(reply))),
      inference_(reply.status == 200 && asks_for_inference(call.route())),
      encoded_(reply.fields.find("content-encoding").value_or("identity") != "identity"),
      web_page_(!events_ && reply.fields.find("content-type").value_or("").starts_with("text/html")),
      claim_(budget),
      seen_(call.route().generates() ? *call.route().stream_end : wire::done_marker) {}

void ReplyFilter::append_fields(std::string& lines, const net::Head& reply) const {
  if (editor_) {
    editor_->append_fields(lines, reply);
  } else {
    apis::append_reply_fields(lines, reply);
  }
  lines += call_.reply_fields();
}

std::string_view ReplyFilter::pass(std::string_view piece, bool last) {
  ended_ = last;
  if (!events_) {
    if (!rewriters_.empty()) piece = rewrite_body(piece, last);
    seen_.read_body(piece);
    const bool may_lack_results = inference_ && !call_.route().generates() && piece.size() <= no_results_bytes_max;
    no_results_ = no_results_ || (may_lack_results && wire::has_no_results(piece));
    return edit(salt_mask_ ? salt_mask_->pass(piece) : piece);
  }
  const std::string_view passed = pass_events(piece, last);
  const std::size_t held_bytes = gate_.held().size();
  if (held_bytes > uncounted_event_bytes_max) overflowed_ = held_bytes > event_bytes_max || !claim_.grow_to(held_bytes);
  if (!last || held_bytes == 0 || has_stopped()) return passed;

  tail_ = passed;
  // The last line needs no line break.
  if (lines_ && wire::holds_json_object(gate_.held())) seen_.read_lines(gate_.held());
  // SDKs drop an event that lacks its blank line, and would take the stream for a success.
  if (!lines_ && holds_whole_error()) return tail_ += pass_events(gate_.held().ends_with('\n') ? "\n" : "\n\n", last);
  return cut_short() ? tail_ : tail_ += edit(gate_.held());
}

std::string_view ReplyFilter::pass_events(std::string_view piece, bool last) {
  auto events = gate_.pass(piece);
  for (ReplyRewriter* rewriter : rewriters_) events = rewriter->pass_events(events, last && gate_.held().empty());
  if (lines_) {
    seen_.read_lines(events);
  } else {
    seen_.read_events(events);
  }
  return edit(usage_filter_ ? usage_filter_->pass(events, last) : events);
}

std::string_view ReplyFilter::rewrite_body(std::string_view piece, bool last) {
  std::string_view body = tail_.append(piece);
  if (body.size() > uncounted_event_bytes_max)
    overflowed_ = body.size() > event_bytes_max || !claim_.grow_to(body.size());
  if (!last) return {};
  for (ReplyRewriter* rewriter : rewriters_) body = rewriter->pass_body(body);
  return body;
}

void ReplyFilter::settle() {
  if (gate_.settle()) claim_ = net::ByteBudget::Claim(budget_);
}

bool ReplyFilter::holds_whole_error() const {
  if (!wire::holds_json_object(gate_.held())) return false;
  wire::ReplyReader tail;
  tail.read_events(std::string(gate_.held()) + "\n\n");
  return tail.saw_error();
}

bool ReplyFilter::cut_short() const {
  if (!events_ || !call_.route().generates() || seen_.saw_end() || seen_.saw_error()) return false;
  const auto held = gate_.held();
  if (held.starts_with("data: [DONE]") || held.starts_with("data:[DONE]")) return false;
  const bool finished = seen_.saw_finish() || seen_.is_foreign();
  return !finished || ends_by_closing_ || held.find_first_not_of("\r\n") != std::string_view::npos;
}

bool ReplyFilter::is_silent() const {
  if (!inference_ || encoded_ || !has_ended()) return false;
  return call_.route().generates() ? seen_.generated_nothing() : no_results_;
}

Usage ReplyFilter::usage() const {
  Usage usage = seen_.usage();
  usage.silent = is_silent();
  return usage;
}

core::Evidence ReplyFilter::evidence() const {
  const bool read = events_ || (inference_ && !encoded_);
  return {.status = status_,
          .error_status = read ? seen_.error_status() : 0,
          .blank = inference_ && has_ended() && (web_page_ || seen_.is_blank()),
          .silent = is_silent(),
          .silence_is_habit = silence_is_habit_,
          .cut_short = ended_ && cut_short()};
}

std::string ReplyFilter::break_off(const wire::Problem& problem) {
  if (!events_ && !call_.dialect().reframes) return "";
  const std::string kept_back(usage_filter_ ? usage_filter_->pass({}, /*last=*/true) : "");
  return std::string(edit(kept_back)) + call_.dialect().error_event(problem);
}

}  // namespace warmroute::pipeline
