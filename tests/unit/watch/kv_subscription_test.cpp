#ifdef WARMROUTE_ZEROMQ
#include "watch/kv_subscription.hpp"

#include <gtest/gtest.h>

#include <filesystem>
#include <list>
#include <optional>
#include <zmq_addon.hpp>

#include "kv_notes.hpp"
#include "wire/msgpack.hpp"

namespace warmroute::watch {
namespace {

std::string number_frame(std::uint64_t number) {
  std::string bytes;
  for (int shift = 56; shift >= 0; shift -= 8) bytes += static_cast<char>(number >> shift);
  return bytes;
}

// An engine's end of a feed. It is an XPUB, so that it can wait for its subscriber.
class TestPublisher {
 public:
  explicit TestPublisher(const std::string& at = "tcp://127.0.0.1:*") {
    for (auto* socket : {&live_, &replay_}) {
      socket->set(zmq::sockopt::linger, 0);
      socket->set(zmq::sockopt::rcvtimeo, 20'000);
    }
    live_.bind(at);
    replay_.bind("tcp://127.0.0.1:*");
  }

  [[nodiscard]] std::string endpoint() const { return live_.get(zmq::sockopt::last_endpoint); }
  [[nodiscard]] std::string replay_endpoint() const { return replay_.get(zmq::sockopt::last_endpoint); }

  void await_subscriber() { EXPECT_EQ(zmq::multipart_t(live_).size(), 1U); }
  void publish(std::uint64_t number) { send({"topic", number_frame(number), marked_batch(number)}); }
  void send(const std::vector<std::string>& frames) { send(live_, frames); }

  void answer_replay(std::uint64_t from, std::uint64_t below, bool with_topic) {
    zmq::multipart_t request(replay_);
    ASSERT_EQ(request.size(), 3U);
    EXPECT_EQ(wire::from_big_endian(request[2].to_string_view()), from);
    const auto answer = [&](std::uint64_t number, const std::string& payload) {
      std::vector<std::string> frames{request[0].to_string(), "", number_frame(number), payload};
      if (with_topic) frames.insert(frames.begin() + 2, "topic");
      send(replay_, frames);
    };
    for (auto number = from; number < below; ++number) answer(number, marked_batch(number));
    answer(UINT64_MAX, "");
  }

 private:
  static void send(zmq::socket_t& socket, const std::vector<std::string>& frames) {
    zmq::multipart_t message;
    for (const auto& frame : frames) message.addstr(frame);
    message.send(socket);
  }

  zmq::context_t context_;
  zmq::socket_t live_{context_, zmq::socket_type::xpub};
  zmq::socket_t replay_{context_, zmq::socket_type::router};
};

TEST(KvSubscription, CatchesUpAndFillsGapsInEitherFraming) {
  for (const bool with_topic : {false, true}) {
    TestPublisher engine;
    const auto notes = std::make_shared<KvNotes>();
    const KvSubscription subscription(engine.endpoint(), engine.replay_endpoint(), notes);
    engine.await_subscriber();
    engine.answer_replay(0, 2, with_topic);
    engine.publish(2);
    engine.publish(5);
    engine.publish(6);
    engine.answer_replay(3, 7, with_topic);
    engine.publish(7);
    EXPECT_EQ(notes->take("7"), "up 0 1 2 3 4 5 6 7");
  }
}

TEST(KvSubscription, OutlastsASilentReplaySocketAndStrayFrames) {
  TestPublisher engine;
  const auto notes = std::make_shared<KvNotes>();
  const KvSubscription subscription(engine.endpoint(), engine.replay_endpoint(), notes);
  engine.await_subscriber();
  engine.send({"alone"});
  engine.send({"topic", "short", marked_batch(9)});
  engine.publish(0);
  EXPECT_EQ(notes->take("0"), "up skipped skipped 0");
}

TEST(KvSubscription, FollowsAnEngineThroughARestart) {
  std::optional<TestPublisher> engine(std::in_place);
  const std::string endpoint = engine->endpoint();
  const auto notes = std::make_shared<KvNotes>();
  const KvSubscription subscription(endpoint, "", notes);
  engine->await_subscriber();
  engine->publish(7);
  EXPECT_EQ(notes->take("7"), "up 7");
  engine.reset();
  EXPECT_EQ(notes->take("down"), "down");
  engine.emplace(endpoint);
  engine->await_subscriber();
  engine->publish(0);
  EXPECT_EQ(notes->take("0"), "up restarted 0");
}

TEST(KvSubscription, ManyShareTheirThreadsAndEachStopsAlone) {
  const auto threads = [] { return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task")); };
  TestPublisher engine;
  const auto notes = std::make_shared<KvNotes>();
  const KvSubscription lasting(engine.endpoint(), "", notes);
  engine.await_subscriber();
  const auto threads_for_one = threads();

  const auto other_notes = std::make_shared<KvNotes>();
  std::list<KvSubscription> others;
  for (int i = 0; i < 20; ++i) {
    others.emplace_back(engine.endpoint(), "", other_notes);
  }
  std::string all_up = "up";
  for (std::size_t i = 1; i < others.size(); ++i) all_up += " up";
  EXPECT_EQ(other_notes->take(all_up), all_up);
  EXPECT_LE(threads(), threads_for_one);

  others.clear();
  EXPECT_EQ(other_notes.use_count(), 1);
  engine.publish(0);
  EXPECT_EQ(notes->take("0"), "up 0");
  EXPECT_EQ(other_notes->take(), "");
}

}  // namespace
}  // namespace warmroute::watch
#endif
