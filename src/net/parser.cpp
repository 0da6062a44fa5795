#include "net/parser.hpp"

#include <boost/beast/http/basic_parser.hpp>
#include <cstring>
#include <limits>
#include <variant>

namespace warmroute::net {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using boost::beast::string_view;

// Where the callbacks leave what they are told.
struct Message {
  Head head;
  bool has_head = false;
  char* body_end = nullptr;
  int transfer_encodings = 0;
  bool only_chunked = true;
  bool has_chunk = false;
};

template <bool IsRequest>
class Callbacks final : public http::basic_parser<IsRequest> {
 public:
  Callbacks(Message& message, std::size_t head_bytes_max) : message_(message) {
    this->header_limit(static_cast<std::uint32_t>(head_bytes_max));
    this->body_limit(std::numeric_limits<std::uint64_t>::max());
  }

 private:
  void on_request_impl(http::verb /*verb*/, string_view method, string_view target, int version,
                       error_code& /*error*/) override {
    message_.head.method.assign(method.data(), method.size());
    message_.head.target.assign(target.data(), target.size());
    message_.head.http11 = version == 11;
  }

  void on_response_impl(int status, string_view reason, int version, error_code& /*error*/) override {
    message_.head.status = static_cast<unsigned>(status);
    message_.head.reason.assign(reason.data(), reason.size());
    message_.head.http11 = version == 11;
  }

  void on_field_impl(http::field known, string_view name, string_view value, error_code& /*error*/) override {
    if (message_.has_head) return;  // a trailer
    message_.head.fields.add(name, value);
    if (known != http::field::transfer_encoding) return;
    ++message_.transfer_encodings;
    message_.only_chunked = message_.only_chunked && equals_ignoring_case(value, "chunked");
  }

#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(http::field, string_view, string_view, error_code&) override {}
#endif

  // Beast lets through some framings that two hops could read differently.
  void on_header_impl(error_code& error) override {
    Head& head = message_.head;
    message_.has_head = true;
    head.keep_alive = this->keep_alive();
    head.chunked = this->chunked();
    if (const auto length = this->content_length()) head.content_length = *length;
    if (message_.transfer_encodings == 0) return;
    if (message_.transfer_encodings > 1 || !message_.only_chunked || head.content_length || !head.http11) {
      error = http::error::bad_transfer_encoding;
    }
  }

  std::size_t on_body_impl(string_view body, error_code& /*error*/) override {
    if (message_.body_end != body.data()) std::memmove(message_.body_end, body.data(), body.size());
    message_.body_end += body.size();
    return body.size();
  }

  std::size_t on_chunk_body_impl(std::uint64_t /*remaining*/, string_view body, error_code& error) override {
    return on_body_impl(body, error);
  }

  void on_body_init_impl(const boost::optional<std::uint64_t>& /*length*/, error_code& /*error*/) override {}
  void on_chunk_header_impl(std::uint64_t /*size*/, string_view /*extensions*/, error_code& /*error*/) override {
    message_.has_chunk = true;
  }
  void on_finish_impl(error_code& /*error*/) override {}

  Message& message_;
};

Fault to_fault(const error_code& error) {
  if (error == http::error::header_limit) return Fault::head_too_large;
  if (error == http::error::bad_transfer_encoding || error == http::error::bad_content_length) {
    return Fault::ambiguous_framing;
  }
  return Fault::malformed;
}

}  // namespace

struct Parser::State {
  Message message;
  std::variant<Callbacks<true>, Callbacks<false>> beast{std::in_place_index<0>, message, 0};
  std::size_t head_bytes_max = 0;
  std::size_t head_bytes = 0;
};

Parser::Parser() : state_(std::make_unique<State>()) {}
Parser::~Parser() = default;

void Parser::start(Expect expect, std::size_t head_bytes_max) {
  Message& message = state_->message;
  message.head.fields.clear();
  message.head.method.clear();
  message.head.target.clear();
  message.head.content_length.reset();
  message.has_head = false;
  message.transfer_encodings = 0;
  message.only_chunked = true;
  message.has_chunk = false;
  state_->head_bytes_max = head_bytes_max;
  state_->head_bytes = 0;
  if (expect == Expect::request) {
    state_->beast.emplace<0>(message, head_bytes_max);
  } else {
    state_->beast.emplace<1>(message, head_bytes_max).skip(expect == Expect::reply_without_body);
  }
}

Result<Parser::Progress, Fault> Parser::feed(std::span<char> input) {
  const bool in_head = !has_head();
  state_->message.body_end = input.data();
  auto rest = input;
  error_code error;
  while (!rest.empty() && !error && !done() && has_head() != in_head) {
    // Beast 1.81 asserts if the end of an empty chunked body comes twice in under five bytes.
    if (!in_head && head().chunked && !state_->message.has_chunk && rest.size() < 5) break;
    const boost::asio::const_buffer bytes(rest.data(), rest.size());
    rest = rest.subspan(std::visit([&](auto& beast) { return beast.put(bytes, error); }, state_->beast));
  }
  const bool needs_more = error == http::error::need_more;
  if (error && !needs_more) return to_fault(error);

  const Progress progress{.consumed_bytes = input.size() - rest.size(),
                          .body_bytes = static_cast<std::size_t>(state_->message.body_end - input.data())};
  if (in_head) state_->head_bytes += progress.consumed_bytes;
  const std::size_t framing_bytes = (in_head ? state_->head_bytes : 0) + (needs_more ? rest.size() : 0);
  if (framing_bytes > state_->head_bytes_max) return in_head ? Fault::head_too_large : Fault::malformed;
  return progress;
}

void Parser::feed_end() {
  if (!has_head() || done()) return;
  error_code cut_short;  // done() tells the caller
  std::visit([&](auto& beast) { beast.put_eof(cut_short); }, state_->beast);
}

bool Parser::has_head() const { return state_->message.has_head; }

bool Parser::done() const {
  return std::visit([](const auto& beast) { return beast.is_done(); }, state_->beast);
}

const Head& Parser::head() const { return state_->message.head; }

}  // namespace warmroute::net
