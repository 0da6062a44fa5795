#pragma once

#include <map>
#include <memory>

#include "fronts/http/clients.hpp"
#include "request/worker.hpp"

struct nghttp2_session;

namespace warmroute::http {

class Http2Stream;

// An HTTP/2 connection, on nghttp2. Each stream is a request with a task of its own.
class Http2Session final : public Multiplexer {
 public:
  static constexpr std::string_view preface_start = "PRI * HTTP/2.0";

  Http2Session(std::shared_ptr<Worker> worker, net::ServerConnection& connection, Clients::Entry& entry);
  Http2Session(const Http2Session&) = delete;
  Http2Session& operator=(const Http2Session&) = delete;
  ~Http2Session() override;

  // Until the connection and all its requests have ended.
  Task<> serve();

  void end_keep_alive() override { winds_down_ = true; }
  void close_if_idle() override;
  void cut_off() override;

  // For its streams.
  [[nodiscard]] nghttp2_session* library() const { return library_.get(); }
  [[nodiscard]] const net::ServerConnection& connection() const { return connection_; }
  Clients::Entry& entry() { return entry_; }
  // Sends what flow control and the socket allow.
  void flush();

 private:
  struct Callbacks;

  void start_library();
  bool take_input();
  void start_streams();
  static Task<> serve_stream(std::shared_ptr<Worker> worker, std::shared_ptr<Http2Stream> stream,
                             Http2Session& session);
  Task<> await_room();
  void say_goodbye();
  void break_off();
  void end_task();

  const std::shared_ptr<Worker> worker_;
  net::ServerConnection& connection_;
  Clients::Entry& entry_;
  std::map<std::int32_t, std::shared_ptr<Http2Stream>> streams_;  // until the library closes them
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> library_;
  std::vector<std::shared_ptr<Http2Stream>> unstarted_;
  net::Buffer output_;
  net::Event tasks_have_ended_;
  std::size_t tasks_ = 0;
  Time idle_until_;
  bool is_receiving_ = false;  // inside the library, which must not be asked to send then
  bool is_blocked_ = false;
  bool is_over_ = false;
  bool winds_down_ = false;
  bool has_said_goodbye_ = false;
};

}  // namespace warmroute::http
