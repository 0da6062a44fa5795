#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "config/shared_state.hpp"
#include "core/sharing/peer_update.hpp"
#include "watch/sharing/redis_finder.hpp"
#include "watch/sharing/seal.hpp"

namespace warmroute::watch {

enum class Topic : std::uint8_t { placements, owners };

// For each topic, the id of an entry in its stream.
using Positions = std::array<std::string, 2>;

// The keys of one group of gateways, through one connection. It connects when it has to, and drops the connection at
// any error.
class Store {
 public:
  struct Batch {
    Topic topic = Topic::placements;
    std::string bytes;
  };

  struct Entry {
    Topic topic = Topic::placements;
    std::string id;
    std::size_t stored_bytes = 0;
    bool own = false;
    std::optional<std::string> bytes;  // none if it is our own, or was sealed with another key
  };

  struct Members {
    std::vector<core::GatewayId> serving;  // the longest-serving first
    std::vector<core::GatewayId> leaving;
  };

  enum class Presence : std::uint8_t { serving, leaving, gone };

  static constexpr std::size_t entries_per_read_max = 128;
  // How long records, and the key that opens them, outlast the last gateway: 400 days.
  static constexpr const char* lasting_seconds = "34560000";

  Store(config::SharedState settings, core::GatewayId self);

  // Connects, and every second reads Redis's clock and the group's key again. The other calls need it to succeed.
  Result<> refresh();
  // When Redis's clock read zero.
  [[nodiscard]] Time epoch() const { return epoch_; }

  // A gateway counts as dead once it has not done this for a few seconds.
  Result<Members> check_in(Presence presence);
  // Entries before `oldest_kept` go.
  Result<> append(const std::vector<Batch>& batches, const Positions& oldest_kept);
  // Moves `positions` on. If there is nothing new, waits a moment for it unless told not to.
  Result<std::vector<Entry>> read(Positions& positions, bool wait);

  // For a RecordLink, which has keys of its own.
  Result<std::vector<Redis::Reply>> send(std::span<const Redis::Command> commands);
  [[nodiscard]] const std::string& prefix() const { return prefix_; }
  [[nodiscard]] const Seal& seal() const { return seal_; }
  [[nodiscard]] std::int64_t redis_milliseconds() const { return (Clock::now() - epoch_) / 1ms; }

 private:
  Result<> connect();
  Result<> make_room();
  [[nodiscard]] std::string key_of(Topic topic) const;

  config::SharedState settings_;
  std::string self_;
  RedisFinder finder_;
  std::string prefix_;
  std::string secret_;
  Seal seal_;
  std::optional<Redis> redis_;
  Time epoch_;
  Time refreshed_at_;
  std::string joined_at_;
  bool full_ = false;
};

}  // namespace warmroute::watch
