#include "lab/emulator/publisher.hpp"

#ifdef WARMROUTE_ZEROMQ

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/endian/conversion.hpp>
#include <cstdint>
#include <deque>
#include <initializer_list>
#include <iterator>
#include <limits>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>
#include <zmq.hpp>
#include <zmq_addon.hpp>

namespace warmroute::emulator {
namespace {

constexpr std::size_t kept_batches_max = 10'000;  // as in vLLM
constexpr std::size_t kept_bytes_max = std::size_t{32} << 20U;
constexpr std::uint64_t end_of_replay = std::numeric_limits<std::uint64_t>::max();
constexpr std::string_view topic;

std::string big_endian(std::uint64_t number) {
  std::array<unsigned char, sizeof number> bytes{};
  boost::endian::store_big_u64(bytes.data(), number);
  return {bytes.begin(), bytes.end()};
}

// These kinds of socket drop a message when a peer is too far behind.
void send_frames(zmq::socket_t& socket, std::initializer_list<std::string_view> frames) {
  std::vector<zmq::const_buffer> buffers;
  for (const std::string_view frame : frames) buffers.emplace_back(frame.data(), frame.size());
  std::ignore = zmq::send_multipart(socket, buffers, zmq::send_flags::dontwait);
}

// One context, and so one I/O thread, for all replicas. Only the thread that starts them calls this.
std::shared_ptr<zmq::context_t> shared_context() {
  static std::weak_ptr<zmq::context_t> known;
  auto context = known.lock();
  if (!context) known = context = std::make_shared<zmq::context_t>(1, 4096);
  return context;
}

class ZmqPublisher final : public Publisher {
 public:
  Result<> bind(const HostPort& events, const std::optional<HostPort>& replay) {
    if (auto bound = bind_socket(events_, zmq::socket_type::pub, events); !bound || !replay) return bound;
    return bind_socket(replay_, zmq::socket_type::router, *replay);
  }

  void publish(std::string batch) override {
    send_frames(events_, {topic, big_endian(next_number_++), batch});
    if (!replay_) return;
    kept_bytes_ += batch.size();
    kept_.push_back(std::move(batch));
    while (kept_.size() > kept_batches_max || kept_bytes_ > kept_bytes_max) {
      kept_bytes_ -= kept_.front().size();
      kept_.pop_front();
    }
  }

  void answer_replays() override {
    if (!replay_) return;
    std::vector<zmq::message_t> request;  // the asker's identity, an empty frame and the first number wanted
    for (; zmq::recv_multipart(replay_, std::back_inserter(request), zmq::recv_flags::dontwait); request.clear()) {
      if (request.size() != 3 || request[2].size() != sizeof(std::uint64_t)) continue;
      replay_from(boost::endian::load_big_u64(request[2].data<unsigned char>()), request[0].to_string_view());
    }
  }

  [[nodiscard]] std::string describe() const override {
    const std::string events = events_.get(zmq::sockopt::last_endpoint);
    return replay_ ? events + ", replay at " + replay_.get(zmq::sockopt::last_endpoint) : events;
  }

 private:
  Result<> bind_socket(zmq::socket_t& socket, zmq::socket_type type, HostPort address) {
    if (address.host == "localhost") address.host = "127.0.0.1";  // ZeroMQ binds no names
    try {
      socket = zmq::socket_t(*context_, type);
      socket.set(zmq::sockopt::linger, 0);
      socket.set(zmq::sockopt::ipv6, address.host.find(':') != std::string::npos);
      socket.set(zmq::sockopt::sndhwm, static_cast<int>(2 * kept_batches_max));
      socket.set(zmq::sockopt::maxmsgsize, std::int64_t{4096});
      socket.bind("tcp://" + to_string(address));
    } catch (const zmq::error_t& error) {
      return Error{
          fmt::format("cannot serve KV events on {}: {}; give a free port on one of this machine's IP addresses",
                      to_string(address), error.what())};
    }
    return {};
  }

  void replay_from(std::uint64_t start, std::string_view asker) {
    const std::uint64_t oldest = next_number_ - kept_.size();
    for (std::uint64_t number = std::max(start, oldest); number < next_number_; ++number) {
      send_frames(replay_, {asker, "", topic, big_endian(number), kept_[number - oldest]});
    }
    send_frames(replay_, {asker, "", "", big_endian(end_of_replay), ""});
  }

  std::shared_ptr<zmq::context_t> context_ = shared_context();
  zmq::socket_t events_;
  zmq::socket_t replay_;
  std::uint64_t next_number_ = 0;
  std::deque<std::string> kept_;
  std::size_t kept_bytes_ = 0;
};

}  // namespace

Result<std::shared_ptr<Publisher>> Publisher::open(const HostPort& events, const std::optional<HostPort>& replay) {
  auto publisher = std::make_shared<ZmqPublisher>();
  if (const auto bound = publisher->bind(events, replay); !bound) return bound.error();
  return std::shared_ptr<Publisher>(std::move(publisher));
}

}  // namespace warmroute::emulator

#else

namespace warmroute::emulator {

Result<std::shared_ptr<Publisher>> Publisher::open(const HostPort& /*events*/,
                                                   const std::optional<HostPort>& /*replay*/) {
  return Error{"this build cannot publish KV events; build it with -DWARMROUTE_ZEROMQ=ON"};
}

}  // namespace warmroute::emulator

#endif
