#include "fronts/http/http2_session.hpp"

#include <nghttp2/nghttp2.h>

#include <array>

#include "fronts/http/http2_stream.hpp"
#include "pipeline/http_upstream.hpp"
#include "pipeline/pipeline.hpp"

namespace warmroute::http {
namespace {

constexpr std::uint32_t streams_max = 256;
// A stream that is reset frees its place at once, but its task takes a moment to end.
constexpr std::size_t stream_tasks_max = std::size_t{2} * streams_max;
// What a connection may have sent that the budget for bodies has not counted yet.
constexpr std::int32_t window_bytes = 1 << 20;
constexpr std::size_t output_bytes_max = std::size_t{64} << 10U;
constexpr std::size_t unsent_frames_max = std::size_t{8} * streams_max;

std::string_view text_of(const std::uint8_t* bytes, std::size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

}  // namespace

struct Http2Session::Callbacks {
  static Http2Session& session_of(void* self) { return *static_cast<Http2Session*>(self); }

  static Http2Stream* stream_of(nghttp2_session* library, std::int32_t id) {
    return static_cast<Http2Stream*>(nghttp2_session_get_stream_user_data(library, id));
  }

  static bool is_request(const nghttp2_frame* frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
  }

  static int begin_head(nghttp2_session* library, const nghttp2_frame* frame, void* self) {
    if (!is_request(frame)) return 0;
    Http2Session& session = session_of(self);
    const std::int32_t id = frame->hd.stream_id;
    if (session.tasks_ + session.unstarted_.size() >= stream_tasks_max)
      return nghttp2_submit_rst_stream(library, NGHTTP2_FLAG_NONE, id, NGHTTP2_REFUSED_STREAM);
    const auto& stream = session.streams_[id] =
        std::make_shared<Http2Stream>(session, id, session.worker_->server_limits());
    return nghttp2_session_set_stream_user_data(library, id, stream.get());
  }

  static int take_field(nghttp2_session* library, const nghttp2_frame* frame, const std::uint8_t* name,
                        std::size_t name_size, const std::uint8_t* value, std::size_t value_size,
                        std::uint8_t /*flags*/, void* /*self*/) {
    Http2Stream* stream = stream_of(library, frame->hd.stream_id);
    if (stream != nullptr && is_request(frame)) stream->add_field(text_of(name, name_size), text_of(value, value_size));
    return 0;
  }

  static int take_data(nghttp2_session* library, std::uint8_t /*flags*/, std::int32_t id, const std::uint8_t* data,
                       std::size_t size, void* /*self*/) {
    Http2Stream* stream = stream_of(library, id);
    if (stream == nullptr) return nghttp2_session_consume_connection(library, size);
    stream->add_data(text_of(data, size));
    return 0;
  }

  static int take_frame(nghttp2_session* library, const nghttp2_frame* frame, void* self) {
    Http2Stream* stream = stream_of(library, frame->hd.stream_id);
    if (stream == nullptr || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)) return 0;
    if ((frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0) stream->end_body();
    if (!is_request(frame)) return 0;
    stream->end_head();
    session_of(self).unstarted_.push_back(session_of(self).streams_.at(frame->hd.stream_id));
    return 0;
  }

  static int note_sent(nghttp2_session* library, const nghttp2_frame* frame, void* /*self*/) {
    const bool ends = (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
                      (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (Http2Stream* stream = ends ? stream_of(library, frame->hd.stream_id) : nullptr) stream->note_replied();
    return 0;
  }

  static int close_stream(nghttp2_session* /*library*/, std::int32_t id, std::uint32_t /*code*/, void* self) {
    if (const auto closed = session_of(self).streams_.extract(id)) closed.mapped()->note_closed();
    return 0;
  }
};

Http2Session::Http2Session(std::shared_ptr<Worker> worker, net::ServerConnection& connection, Clients::Entry& entry)
    : worker_(std::move(worker)),
      connection_(connection),
      entry_(entry),
      library_(nullptr, nghttp2_session_del),
      idle_until_(Clock::now() + worker_->server_limits().head_timeout) {
  start_library();
  entry_.multiplex(this);
}

Http2Session::~Http2Session() { entry_.multiplex(nullptr); }

// The library limits the rate of resets, and floods of pings, settings and continuations.
void Http2Session::start_library() {
  nghttp2_session_callbacks* callbacks = nullptr;
  nghttp2_option* options = nullptr;
  nghttp2_session* made = nullptr;
  if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, Callbacks::begin_head);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, Callbacks::take_field);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, Callbacks::take_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, Callbacks::take_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, Callbacks::note_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, Callbacks::close_stream);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_session_server_new2(&made, callbacks, this, options);
  }
  nghttp2_session_callbacks_del(callbacks);
  nghttp2_option_del(options);
  if (made == nullptr) throw std::bad_alloc();
  library_.reset(made);

  const auto head_bytes_max = static_cast<std::uint32_t>(worker_->server_limits().head_bytes_max);
  const auto settings =
      std::to_array<nghttp2_settings_entry>({{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, streams_max},
                                             {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, window_bytes},
                                             {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, head_bytes_max}});
  nghttp2_submit_settings(made, NGHTTP2_FLAG_NONE, settings.data(), settings.size());
  nghttp2_session_set_local_window_size(made, NGHTTP2_FLAG_NONE, 0, 2 * window_bytes);
}

Task<> Http2Session::serve() {
  while (take_input() && !is_over_) {
    // While it has requests, nothing says when it will have none.
    const Time deadline = tasks_ > 0 ? Clock::now() + worker_->server_limits().head_timeout : idle_until_;
    const auto received = co_await connection_.stream().receive(connection_.unread_input(), deadline);
    if (!received && received.error() != net::Fault::timed_out) break;
    if (tasks_ > 0 || Clock::now() < idle_until_) continue;
    nghttp2_session_terminate_session(library(), NGHTTP2_NO_ERROR);
    flush();
    break;
  }
  const bool is_orderly = is_over_ && !connection_.stream().socket().interrupted();
  if (!is_orderly) break_off();
  for (const auto& [id, stream] : std::exchange(streams_, {})) stream->note_closed();
  while (tasks_ > 0) {
    tasks_have_ended_.reset();
    co_await tasks_have_ended_.wait();
  }
  if (is_orderly) co_await connection_.stream().close_gently();
}

bool Http2Session::take_input() {
  if (is_over_) return false;
  net::Buffer& input = connection_.unread_input();
  is_receiving_ = true;
  const auto used =
      nghttp2_session_mem_recv(library(), reinterpret_cast<const std::uint8_t*>(input.view().data()), input.size());
  is_receiving_ = false;
  input.release();
  if (used < 0) nghttp2_session_terminate_session(library(), NGHTTP2_PROTOCOL_ERROR);
  start_streams();
  flush();
  return used >= 0 && nghttp2_session_get_outbound_queue_size(library()) <= unsent_frames_max;
}

void Http2Session::start_streams() {
  // Some clients drop their open streams at a GOAWAY, so it waits for the last one to end, unless more keep coming.
  if (winds_down_ && tasks_ > 0 && !unstarted_.empty()) say_goodbye();
  for (auto& stream : unstarted_) {
    if (stream->is_closed()) continue;
    ++tasks_;
    net::spawn(serve_stream(worker_, std::move(stream), *this));
  }
  unstarted_.clear();
}

Task<> Http2Session::serve_stream(std::shared_ptr<Worker> worker, std::shared_ptr<Http2Stream> stream,
                                  Http2Session& session) {
  std::exception_ptr failure;
  try {
    Request request(*worker, *stream);
    stream->begin(request);
    pipeline::HttpUpstream upstream(request);
    auto serving = stream->has_whole_head() ? pipeline::serve(request, *stream, upstream)
                                            : pipeline::refuse(request, net::Fault::head_too_large);
    co_await serving;
  } catch (const std::exception&) {
    failure = std::current_exception();  // the session must still learn that this task has ended
  }
  stream->end();
  session.end_task();
  if (failure) std::rethrow_exception(failure);
}

void Http2Session::end_task() {
  if (--tasks_ == 0) {
    idle_until_ = Clock::now() + worker_->server_limits().idle_timeout;
    tasks_have_ended_.set();
    if (winds_down_) say_goodbye();
  }
  flush();
}

void Http2Session::flush() {
  while (!is_receiving_ && !is_blocked_ && !is_over_) {
    for (const std::uint8_t* bytes = nullptr; output_.size() < output_bytes_max;) {
      const auto size = nghttp2_session_mem_send(library(), &bytes);
      if (size < 0) return break_off();
      if (size == 0) break;
      output_.append(text_of(bytes, static_cast<std::size_t>(size)));
    }
    if (output_.empty()) {
      output_.release();
      is_over_ = nghttp2_session_want_read(library()) == 0 && nghttp2_session_want_write(library()) == 0;
      if (is_over_) connection_.stream().socket().end_read_wait();
      return;
    }
    std::array pieces{output_.view()};
    const auto is_all = connection_.stream().write_now(pieces);
    if (!is_all) return break_off();
    output_.consume(output_.size() - pieces[0].size());
    if (*is_all) continue;
    is_blocked_ = true;
    ++tasks_;
    net::spawn(await_room());
  }
}

Task<> Http2Session::await_room() {
  const auto ready =
      co_await connection_.stream().wait_to_write(Clock::now() + worker_->server_limits().write_patience);
  is_blocked_ = false;
  if (!ready) break_off();
  flush();
  end_task();
}

void Http2Session::say_goodbye() {
  if (is_over_ || std::exchange(has_said_goodbye_, true)) return;
  nghttp2_submit_goaway(library(), NGHTTP2_FLAG_NONE, nghttp2_session_get_last_proc_stream_id(library()),
                        NGHTTP2_NO_ERROR, nullptr, 0);
}

void Http2Session::break_off() {
  is_over_ = true;
  connection_.interrupt();
}

void Http2Session::close_if_idle() {
  if (tasks_ > 0 || is_over_) return;
  nghttp2_session_terminate_session(library(), NGHTTP2_NO_ERROR);
  flush();
}

void Http2Session::cut_off() {
  for (const auto& [id, stream] : streams_) stream->cut_off();
}

}  // namespace warmroute::http
