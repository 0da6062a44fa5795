#pragma once

#include <string_view>
#include <vector>

#include "base/random.hpp"
#include "core/router.hpp"
#include "observe/events.hpp"

namespace warmroute::observe {

EngineFacts facts_of(const core::Replica& replica);

// Notes what a Router does. This is all of the accounting that runs beside routing; an Insight does the rest later.
class EventLog final : public core::Observer {
 public:
  static constexpr std::size_t request_id_bytes_max = 200;

  EventLog(const core::Router& router, std::uint64_t seed) : router_(router), random_(seed) {}

  void placed(const core::Decision& decision) override;
  void placed_elsewhere(const Fingerprint& prompt, Time now) override;
  void joined(core::ReplicaId replica) { batch_.events.push_back({.what = Joined{replica}}); }
  void first_token(core::Ticket ticket, const Account& account, std::string_view request_id, Time now);
  void moved(const Moved& move, Time now) { batch_.events.push_back({now, move}); }
  // After the Router has been told, so that it has learned from the reply.
  void ended(Ended end, std::string_view request_id, Time now);

  // Whether there is enough to be worth reading. A batch is read faster than its events would be one by one.
  [[nodiscard]] bool is_due() const { return batch_.events.size() >= 128 || batch_.blocks.size() >= 8192; }
  // Exchanges its events for an empty batch, whose memory it uses next.
  void take(Batch& empty) { std::swap(batch_, empty); }

 private:
  Played play(const Fingerprint& prompt, Time now);
  Slice list_options(const core::Decision& decision);

  const core::Router& router_;
  Random random_;
  Batch batch_;
  std::uint64_t prompts_ = 0;
  std::uint64_t fleet_bytes_ = 0;
  std::vector<core::ReplicaId> usable_;  // kept for its memory, as is the next
  std::vector<std::size_t> order_;
};

}  // namespace warmroute::observe
