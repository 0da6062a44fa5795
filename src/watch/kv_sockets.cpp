#ifdef WARMROUTE_ZEROMQ
#include "watch/kv_sockets.hpp"

#include <array>
#include <atomic>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "telemetry/log.hpp"
#include "wire/msgpack.hpp"

namespace warmroute::watch {
namespace {

constexpr std::int64_t frame_bytes_max = std::int64_t{32} << 20U;
constexpr int queued_batches_max = 2000;
constexpr int batches_per_turn = 64;
constexpr Duration reopen_pause = 250ms;
constexpr Duration replay_patience = 2s;
constexpr std::uint64_t end_of_replay = std::numeric_limits<std::uint64_t>::max();

zmq::socket_t feed_socket(zmq::context_t& context, zmq::socket_type type, const std::string& endpoint) {
  zmq::socket_t socket(context, type);
  socket.set(zmq::sockopt::linger, 0);
  socket.set(zmq::sockopt::maxmsgsize, frame_bytes_max);
  socket.set(zmq::sockopt::rcvhwm, queued_batches_max);
  socket.set(zmq::sockopt::reconnect_ivl_max, 1000);
  socket.set(zmq::sockopt::connect_timeout, 2000);
  // With this on, a name would resolve to its IPv6 address alone, where engines seldom listen.
  socket.set(zmq::sockopt::ipv6, endpoint.find('[') != std::string::npos);
  // A subscriber sends nothing, so it would never learn that the engine's machine is gone.
  socket.set(zmq::sockopt::tcp_keepalive, 1);
  socket.set(zmq::sockopt::tcp_keepalive_idle, 5);
  socket.set(zmq::sockopt::tcp_keepalive_intvl, 2);
  socket.set(zmq::sockopt::tcp_keepalive_cnt, 3);
  return socket;
}

// What comes before these differs between engines and releases.
struct LastFrames {
  zmq::message_t before_last;
  zmq::message_t last;
};

std::optional<LastFrames> receive_frames(zmq::socket_t& socket) {
  LastFrames frames;
  do {
    frames.before_last.swap(frames.last);
    if (!socket.recv(frames.last, zmq::recv_flags::dontwait)) return std::nullopt;
  } while (frames.last.more());
  return frames;
}

void request_replay(zmq::socket_t& socket, std::uint64_t from) {
  std::array<unsigned char, sizeof from> bytes{};
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte, from >>= 8U) *byte = from & 0xffU;
  // A new socket's queue has room, and a request that is lost all the same ends in a timeout.
  socket.send(zmq::message_t(), zmq::send_flags::sndmore | zmq::send_flags::dontwait);
  socket.send(zmq::buffer(bytes), zmq::send_flags::dontwait);
}

}  // namespace

KvSockets::KvSockets(std::string endpoint, std::string replay_endpoint, KvEventSink& sink)
    : endpoint_(std::move(endpoint)),
      replay_endpoint_(std::move(replay_endpoint)),
      sink_(&sink),
      sequence_(sink, !replay_endpoint_.empty()) {}

void KvSockets::list(std::vector<zmq::pollitem_t>& items) {
  if (monitor_) items.push_back({.socket = monitor_.handle(), .events = ZMQ_POLLIN});
  if (connected_) items.push_back({.socket = (replay_ ? replay_ : live_).handle(), .events = ZMQ_POLLIN});
}

void KvSockets::serve(zmq::context_t& context, bool readable, Time now) {
  try {
    if (!live_ && now >= open_at_) open(context);
    if (readable) {
      read_monitor(now);
      follow_sequence(context, now);
      for (int turn = 0; connected_ && turn < batches_per_turn && read_batch(now); ++turn) {
        follow_sequence(context, now);
      }
    } else if (replay_ && now >= replay_deadline_) {
      if (!std::exchange(replay_is_silent_, true)) {
        telemetry::log(telemetry::Level::warning,
                       "{} does not replay KV events; kv_events_replay must name the engine's replay_endpoint",
                       replay_endpoint_);
      }
      sequence_.replay_timed_out();
      follow_sequence(context, now);
    }
  } catch (const zmq::error_t& error) {
    telemetry::log(telemetry::Level::warning, "cannot follow the KV events of {}: {}", endpoint_, error.what());
    close(now + 10s);
  }
}

void KvSockets::open(zmq::context_t& context) {
  static std::atomic<std::uint64_t> monitors = 0;
  const std::string address = "inproc://monitor-" + std::to_string(monitors++);
  live_ = feed_socket(context, zmq::socket_type::sub, endpoint_);
  live_.set(zmq::sockopt::subscribe, "");
  if (zmq_socket_monitor(live_.handle(), address.c_str(), ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_DISCONNECTED) !=
      0) {
    throw zmq::error_t();
  }
  monitor_ = zmq::socket_t(context, zmq::socket_type::pair);
  monitor_.connect(address);
  live_.connect(endpoint_);
}

// Each connection gets a new socket, so that batches of two processes never share a queue.
void KvSockets::close(Time now) {
  close_sockets();
  open_at_ = now + reopen_pause;
  if (std::exchange(connected_, false)) sequence_.disconnected();
}

void KvSockets::close_sockets() {
  // ZeroMQ's own thread would wait for ever to report to a monitor that has gone.
  if (live_) zmq_socket_monitor(live_.handle(), nullptr, 0);
  replay_.close();
  live_.close();
  monitor_.close();
}

void KvSockets::read_monitor(Time now) {
  while (monitor_) {
    const auto frames = receive_frames(monitor_);
    if (!frames) return;
    std::uint16_t event = 0;
    std::memcpy(&event, frames->before_last.data(), sizeof event);
    if (event == ZMQ_EVENT_DISCONNECTED) {
      close(now);
    } else if (!std::exchange(connected_, true)) {
      sequence_.connected();
    }
  }
}

bool KvSockets::read_batch(Time now) {
  const auto frames = receive_frames(replay_ ? replay_ : live_);
  if (!frames) return false;
  const std::uint64_t number = wire::from_big_endian(frames->before_last.to_string_view());
  if (frames->before_last.size() != sizeof number || (!replay_ && number == end_of_replay)) {
    sink_->skipped(1, 0);
  } else if (!replay_) {
    sequence_.live(number, frames->last.to_string_view());
  } else if (number == end_of_replay) {
    replay_is_silent_ = false;
    sequence_.replay_ended();
  } else {
    replay_deadline_ = now + replay_patience;
    sequence_.replayed(number, frames->last.to_string_view());
  }
  return true;
}

// Each request gets a new socket too, since answers do not say which request they are for.
void KvSockets::follow_sequence(zmq::context_t& context, Time now) {
  if (const auto from = sequence_.take_request()) {
    replay_ = feed_socket(context, zmq::socket_type::dealer, replay_endpoint_);
    replay_.connect(replay_endpoint_);
    request_replay(replay_, *from);
    replay_deadline_ = now + replay_patience;
  } else if (!sequence_.is_replaying()) {
    replay_.close();
  }
}

}  // namespace warmroute::watch
#endif
