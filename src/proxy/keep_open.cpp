#include "proxy/keep_open.hpp"

#include <algorithm>

namespace warmroute::proxy {

bool KeepOpen::may_open_stream() const {
  const Call& call = *request_.call;
  return request_.prompt.stream && call.route().generates() && !call.route().streams_lines() && !call.wraps_errors() &&
         !call.reframes() && request_.settings().keep_open_interval > Duration::zero();
}

void KeepOpen::look(Time now, const Relay* relay) {
  const Duration interval = request_.settings().keep_open_interval;
  const Time due_at = std::max(commented_at_, request_.started_at) + interval;
  // Early rather than late: the next look may come after an outer proxy has lost patience.
  if (interval <= Duration::zero() || now + Worker::look_interval < due_at) return;
  commented_at_ = now;
  if (relay != nullptr ? !relay->between_events() || request_.call->reframes() : !may_open_stream()) return;
  if (relay == nullptr && !request_.client.reply_began()) open_stream();
  // A client whose socket has no room for this has stopped reading.
  if (!request_.client.write_now(": waiting\n\n")) request_.note_client_left();
}

void KeepOpen::open_stream() {
  std::string fields;
  net::append_field(fields, "content-type", "text/event-stream");
  net::append_field(fields, "cache-control", "no-cache");
  request_.append_own_fields(fields);
  request_.client.begin_reply(200, "OK", fields, std::nullopt);
}

}  // namespace warmroute::proxy
