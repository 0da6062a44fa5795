#pragma once

#include <memory>
#include <string>

#include "pool/response_cache.hpp"
#include "request/request.hpp"

namespace warmroute::features {

// The one engine call behind equal requests. It is a derived request whose client is a SharedAnswer, so it queues,
// retries and fails like any other, and belongs to none of its callers. It hangs up when the last of them has left.
class SharedCall final : public net::Replier {
 public:
  struct Order {
    pool::Pool* pool;  // of the snapshot
    pool::ResponseCache::Key key;
    std::shared_ptr<pool::SharedAnswer> answer;
    ServeDerived serve;
  };

  // Takes the first caller's body, and runs on its loop.
  static void start(Request& first, Order order);

  SharedCall(Request& first, Order order);
  ~SharedCall() override;

  [[nodiscard]] const net::Head& request() const override { return request_head_; }
  void begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                   std::optional<std::uint64_t> length) override;
  Task<net::Status> write(std::string_view piece) override;
  Task<net::Status> write_last(std::string_view piece) override;
  bool write_now(std::string_view piece) override;
  [[nodiscard]] bool reply_began() const override { return began_; }
  void on_hangup(std::function<void()> callback) override;

 private:
  static Task<> run(std::shared_ptr<SharedCall> call);
  void take(std::string_view piece);
  [[nodiscard]] bool reply_is_sound() const;
  bool reports_failure(std::string_view piece);
  void look_at_readers();
  void break_off();
  [[nodiscard]] pool::ResponseCache& cache() const { return order_.pool->response_cache; }

  std::shared_ptr<Worker> worker_;
  Order order_;
  net::Head request_head_;
  pool::SharedAnswer::Head head_;
  std::string tail_;  // of the last piece, for words that are cut in two
  std::function<void()> on_hangup_;
  net::Event readers_moved_;
  Duration patience_ = 2s;  // left for slow readers of an answer that does not fit
  bool began_ = false;
  bool ended_ = false;
  bool fits_ = true;
  bool worth_keeping_ = true;
  bool deserted_ = false;
  Request request_;  // after the rest, since it calls back as it ends
};

}  // namespace warmroute::features
