#pragma once

#include <memory>
#include <string>

#include "proxy/exchange.hpp"
#include "runtime/response_cache.hpp"

namespace warmroute::proxy {

// The one engine call behind equal requests. It is an ordinary Exchange whose client is a SharedAnswer, so it queues,
// retries and fails like any other, and belongs to none of its callers. It hangs up when the last of them has left.
class SharedCall final : public net::Replier {
 public:
  struct Order {
    runtime::Pool* pool;  // of the snapshot
    runtime::ResponseCache::Key key;
    std::shared_ptr<runtime::SharedAnswer> answer;
  };

  // Takes the first caller's body, and runs on its loop.
  static void start(Request& first, Order order);

  SharedCall(Request& first, Order order);
  ~SharedCall() override;

  [[nodiscard]] const net::Head& request() const override { return request_head_; }
  void begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                   std::optional<std::uint64_t> length) override;
  net::Task<net::Status> write(std::string_view piece) override;
  net::Task<net::Status> write_last(std::string_view piece) override;
  bool write_now(std::string_view piece) override;
  [[nodiscard]] bool reply_began() const override { return began_; }
  void on_hangup(std::function<void()> callback) override;

 private:
  static net::Task<> run(std::shared_ptr<SharedCall> call);
  void take(std::string_view piece);
  [[nodiscard]] bool reply_is_sound() const;
  bool reports_failure(std::string_view piece);
  void look_at_readers();
  void break_off();
  [[nodiscard]] runtime::ResponseCache& cache() const { return order_.pool->response_cache(); }

  std::shared_ptr<Worker> worker_;
  Order order_;
  net::Head request_head_;
  runtime::SharedAnswer::Head head_;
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
  Exchange exchange_{request_};
};

}  // namespace warmroute::proxy
