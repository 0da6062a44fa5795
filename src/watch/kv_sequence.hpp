#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/kv_event.hpp"

namespace warmroute::watch {

// Gives a sink each batch of a feed once and in order, and tells it of restarts and losses. It has no sockets: while
// is_replaying(), its owner holds live batches back and passes on the replay socket's answer.
class KvSequence {
 public:
  KvSequence(KvEventSink& sink, bool can_replay) : sink_(&sink), can_replay_(can_replay) {}

  void connected();
  void disconnected();
  void live(std::uint64_t number, std::string_view payload);

  [[nodiscard]] bool is_replaying() const { return replay_.has_value(); }
  // The batch from which to ask for a replay, once. The rest of any earlier answer is then unwanted.
  std::optional<std::uint64_t> take_request() { return std::exchange(request_, std::nullopt); }
  void replayed(std::uint64_t number, std::string_view payload);
  void replay_ended();
  void replay_timed_out();

 private:
  struct Replay {
    bool checks_identity = false;  // it begins with the last batch that we had
    bool made_progress = false;
  };
  struct Held {
    std::uint64_t number = 0;
    std::string payload;
  };

  void ask(bool checks_identity = false);
  void finish_replay();
  void start_over();
  void deliver(std::uint64_t number, std::string_view payload);

  KvEventSink* sink_;
  bool can_replay_;
  bool has_history_ = false;  // what came before the first batch is no loss
  std::uint64_t next_ = 0;
  Hash last_digest_ = 0;
  std::optional<std::uint64_t> last_live_;  // on this connection, as is the next
  std::uint64_t replayed_below_ = 0;
  std::optional<Replay> replay_;
  std::optional<std::uint64_t> request_;
  std::optional<Held> held_;  // the live batch that showed a gap
};

}  // namespace warmroute::watch
