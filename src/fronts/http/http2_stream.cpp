#include "fronts/http/http2_stream.hpp"

#include <fmt/format.h>
#include <nghttp2/nghttp2.h>

#include <boost/container/small_vector.hpp>
#include <charconv>

#include "features/access/access.hpp"

namespace warmroute::http {
namespace {

constexpr std::size_t field_overhead_bytes = 32;  // as HTTP/2 counts the size of a head
constexpr std::size_t comment_bytes_max = 4096;
constexpr std::size_t discarded_bytes_max = std::size_t{128} << 20U;

// The library copies both, and puts the name in lower case.
nghttp2_nv library_field(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), NGHTTP2_NV_FLAG_NONE};
}

}  // namespace

// The library has refused whatever could not be written as HTTP/1.1.
void Http2Stream::add_field(std::string_view name, std::string_view value) {
  head_bytes_ += name.size() + value.size() + field_overhead_bytes;
  if (!has_whole_head()) return;
  if (name == ":method") {
    head_.method = value;
  } else if (name == ":path") {
    head_.target = value;
  } else if (name == ":authority") {
    head_.fields.add("host", value);
  } else if (name == "cookie") {
    cookies_.append(cookies_.empty() ? "" : "; ").append(value);
  } else if (!name.starts_with(':')) {
    head_.fields.add(name, value);
    if (name == "content-length") std::from_chars(value.begin(), value.end(), head_.content_length.emplace());
  }
}

void Http2Stream::end_head() {
  if (!cookies_.empty()) head_.fields.add("cookie", cookies_);
  head_.chunked = !has_whole_body_ && !head_.content_length;
}

void Http2Stream::add_data(std::string_view bytes) {
  if (!wants_body_) {
    // Some clients read no reply until they have sent all, and take a reset for a broken connection.
    nghttp2_session_consume(session_.library(), id_, bytes.size());
    const bool was_within = discarded_bytes_ <= discarded_bytes_max;
    discarded_bytes_ += bytes.size();
    if (was_within && discarded_bytes_ > discarded_bytes_max) reset(NGHTTP2_NO_ERROR);
    return;
  }
  body_.append(bytes);
  uncounted_bytes_ += bytes.size();
  changed_.set();
}

void Http2Stream::end_body() {
  has_whole_body_ = true;
  changed_.set();
}

void Http2Stream::note_replied() {
  has_replied_ = true;
  changed_.set();
}

void Http2Stream::note_closed() {
  is_closed_ = true;
  nghttp2_session_consume_connection(session_.library(), std::exchange(uncounted_bytes_, 0));
  changed_.set();
  if (on_hangup_ && !has_replied_) std::exchange(on_hangup_, nullptr)();
}

void Http2Stream::on_hangup(std::function<void()> callback) {
  on_hangup_ = std::move(callback);
  if (on_hangup_ && is_closed_) std::exchange(on_hangup_, nullptr)();
}

void Http2Stream::cut_off() {
  if (request_ != nullptr) request_->cut_off();
}

void Http2Stream::end() {
  request_ = nullptr;
  wants_body_ = false;
  body_.release();
  if (slot_) session_.entry().give_back_stream_slot();
  slot_.reset();
  if (is_closed_) return;
  nghttp2_session_consume(session_.library(), id_, std::exchange(uncounted_bytes_, 0));
  if (!has_replied_) reset(NGHTTP2_INTERNAL_ERROR);
}

void Http2Stream::reset(std::uint32_t code) {
  nghttp2_submit_rst_stream(session_.library(), NGHTTP2_FLAG_NONE, id_, code);
}

Hash Http2Stream::count_against(const config::Tenant* tenant) {
  if (tenant != nullptr) holder_ = tenant->id();
  session_.entry().set_holder(holder_);
  return holder_;
}

bool Http2Stream::take_slot() {
  slot_ = session_.entry().take_stream_slot(holder_);
  return slot_.has_value();
}

void Http2Stream::let_more_in() {
  if (is_closed_) return;
  nghttp2_session_consume(session_.library(), id_, std::exchange(uncounted_bytes_, 0));
  if (nghttp2_session_want_write(session_.library()) != 0) session_.flush();
}

Task<Result<net::Body, net::Fault>> Http2Stream::read_body(Hash holder) {
  const net::BodyLimits& limits = limits_.body;
  if (head_.content_length > limits.bytes_max) co_return net::Fault::body_too_large;
  if (!has_whole_body_ && !is_closed_ &&
      net::equals_ignoring_case(head_.fields.find("expect").value_or(""), "100-continue")) {
    const nghttp2_nv go_on = library_field(":status", "100");
    nghttp2_submit_headers(session_.library(), NGHTTP2_FLAG_NONE, id_, nullptr, &go_on, 1, nullptr);
  }
  net::ByteBudget::Claim claim(limits.budget, holder);
  for (net::Pace pace(limits.patience);;) {
    changed_.reset();
    if (is_closed_) co_return net::Fault::closed;
    if (body_.size() > limits.bytes_max) co_return net::Fault::body_too_large;
    if (!claim.grow_to(body_.size())) {
      const bool has_room = co_await net::wait_for_room(claim);
      if (!has_room) co_return net::Fault::no_memory_for_body;
      pace.restart();
      continue;  // more may have come meanwhile
    }
    let_more_in();
    if (has_whole_body_) co_return net::Body{.bytes = std::move(body_), .claim = std::move(claim)};
    const Time now = Clock::now();
    if (now >= pace.at(body_.size()).deadline()) co_return net::Fault::timed_out;
    if (pace.is_stalled(now) && claim.is_in_the_way(now)) co_return net::Fault::no_memory_for_body;
    co_await changed_.wait(now + net::Pace::look_interval);
  }
}

void Http2Stream::begin_reply(unsigned status, std::string_view /*reason*/, std::string_view fields,
                              std::optional<std::uint64_t> length) {
  has_reply_body_ = head_.method != "HEAD" && status != 204 && status != 304;
  reply_head_.assign(":status: ").append(fmt::format_int(status).c_str()).append(net::line_end);
  if (features::may_refuse_credentials(status)) {
    reply_head_ += features::without_own_fields(fields);
  } else {
    reply_head_ += fields;
  }
  if (length && status != 204) net::append_field(reply_head_, "content-length", fmt::format_int(*length).c_str());
}

void Http2Stream::submit_head(bool last) {
  boost::container::small_vector<nghttp2_nv, 16> fields;
  for (std::string_view rest = reply_head_; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\r'));
    const std::size_t name_end = line.find(':', 1);
    fields.push_back(library_field(line.substr(0, name_end), line.substr(name_end + net::field_separator.size())));
    rest.remove_prefix(line.size() + net::line_end.size());
  }
  const nghttp2_data_provider provider{
      .source = {.ptr = this},
      .read_callback = [](nghttp2_session*, std::int32_t, std::uint8_t* room, std::size_t size, std::uint32_t* flags,
                          nghttp2_data_source* source, void*) -> ssize_t {
        Http2Stream& stream = *static_cast<Http2Stream*>(source->ptr);
        const std::size_t taken = stream.take_output({reinterpret_cast<char*>(room), size});
        const bool is_last = stream.is_ending_ && stream.unsent_.empty() && stream.comments_.empty();
        if (is_last) *flags |= NGHTTP2_DATA_FLAG_EOF;
        return taken > 0 || is_last ? static_cast<ssize_t>(taken) : ssize_t{NGHTTP2_ERR_DEFERRED};
      }};
  nghttp2_submit_response(session_.library(), id_, fields.data(), fields.size(),
                          last && unsent_.empty() ? nullptr : &provider);
}

std::size_t Http2Stream::take_output(std::span<char> room) {
  const std::size_t first = comments_.copy(room.data(), room.size());
  comments_.erase(0, first);
  const std::size_t second = unsent_.copy(room.data() + first, room.size() - first);
  unsent_.remove_prefix(second);
  if (second > 0) changed_.set();
  return first + second;
}

void Http2Stream::submit(bool last) {
  is_ending_ = last;
  if (std::exchange(reply_began_, true)) {
    nghttp2_session_resume_data(session_.library(), id_);
  } else {
    submit_head(last);
  }
  session_.flush();
}

Task<net::Status> Http2Stream::send(std::string_view piece, bool last) {
  if (is_closed_) co_return net::Fault::closed;
  if (has_reply_body_) unsent_ = piece;
  submit(last);
  while (last ? !has_replied_ : !unsent_.empty()) {
    changed_.reset();
    bool goes_on = !is_closed_;
    if (goes_on) goes_on = co_await changed_.wait(Clock::now() + limits_.write_patience);
    if (goes_on) continue;
    unsent_ = {};
    is_ending_ = false;
    co_return is_closed_ ? net::Fault::closed : net::Fault::timed_out;
  }
  co_return net::Status{};
}

bool Http2Stream::write_now(std::string_view piece) {
  if (is_closed_ || comments_.size() > comment_bytes_max) return false;
  if (has_reply_body_) comments_ += piece;
  submit(false);
  return true;
}

}  // namespace warmroute::http
