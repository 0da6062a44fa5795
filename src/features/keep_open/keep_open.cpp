#include "features/keep_open/keep_open.hpp"

#include <algorithm>

#include "features/access/access.hpp"

namespace warmroute::features {
namespace {

constexpr Duration held_interval = 10s;

}  // namespace

bool KeepOpen::may_open_stream() const {
  const apis::Call& call = *request_.call;
  return request_.prompt.stream && call.route().generates() && !call.route().streams_lines() &&
         !call.dialect().wraps_errors && !call.dialect().reframes && interval() > Duration::zero();
}

// A wait for cache can take minutes, which few proxies sit out in silence.
Duration KeepOpen::interval() const {
  const Duration set = request_.settings().keep_open_interval;
  return set == Duration::zero() && was_held_ ? held_interval : set;
}

void KeepOpen::look(Time now) {
  const RelayedReply* reply = request_.attempt.reply;
  was_held_ = was_held_ || (request_.attempt.lease && request_.lease().is_held());
  const Time due_at = std::max(commented_at_, request_.started_at) + interval();
  // Early rather than late: the next look may come after an outer proxy has lost patience.
  if (interval() <= Duration::zero() || now + Worker::look_interval < due_at) return;
  commented_at_ = now;
  if (reply != nullptr ? !reply->is_between_events() || request_.call->dialect().reframes : !may_open_stream()) return;
  if (reply == nullptr && !request_.client.reply_began()) open_stream();
  // A client whose socket has no room for this has stopped reading.
  if (!request_.client.write_now(": waiting\n\n")) request_.note_client_left();
}

void KeepOpen::open_stream() {
  std::string fields;
  net::append_field(fields, "content-type", "text/event-stream");
  net::append_field(fields, "cache-control", "no-cache");
  append_own_fields(request_, fields);
  request_.client.begin_reply(200, "OK", fields, std::nullopt);
}

}  // namespace warmroute::features
