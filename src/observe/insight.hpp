#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "observe/accuracy.hpp"
#include "observe/counter_share.hpp"
#include "observe/figures.hpp"
#include "observe/journal.hpp"
#include "observe/top_prefixes.hpp"

namespace warmroute::observe {

// By route and outcome. Routes are literals of ours, so their number is bounded.
using Attempts = std::map<std::pair<std::string_view, core::Outcome>, std::uint64_t>;

struct ReplicaWarning {
  Hash replica = 0;  // its key
  Warning warning;
};

// Works out from one pool's events what it saves and why it misses. It has no clock or lock.
class Insight {
 public:
  Insight();
  ~Insight();

  void configure(std::size_t bytes_max, double gpus_per_replica);
  // Returns the warnings that have changed.
  std::vector<ReplicaWarning> read(const Batch& batch);

  // It shows the hits that replies did not.
  void observe(core::ReplicaId replica, const EngineFacts& engine, const EngineReport& report,
               CounterShare::Moment moment);
  // Warming requests are seen in no other way.
  void count_warming(core::ReplicaId replica, const EngineFacts& engine, bool served, std::uint32_t computed_tokens,
                     std::uint32_t prompt_tokens);

  [[nodiscard]] const Attempts& attempts(core::ReplicaId replica) const { return replicas_[replica].attempts; }
  [[nodiscard]] const Figures& figures(core::ReplicaId replica) const { return replicas_[replica].figures; }
  [[nodiscard]] bool has_counters(core::ReplicaId replica) const { return replicas_[replica].counters.has_counters(); }
  // These two include replicas that have left.
  [[nodiscard]] Attempts all_attempts() const;
  [[nodiscard]] Figures total() const;
  [[nodiscard]] const TopPrefixes& prefixes() const { return prefixes_; }
  [[nodiscard]] const Journal& journal() const { return journal_; }

 private:
  struct Open;
  struct Hidden;
  // Engines give counts on some routes and not on others.
  struct RouteCounts {
    bool has_had_any = false;
    Uncounted before_first;
  };

  struct Replica {
    EngineFacts engine;
    Attempts attempts;
    Figures figures;
    Accuracy accuracy;
    CounterShare counters;
    std::map<std::string_view, RouteCounts> routes;
    // Hits that wait for a prefill rate to be known.
    double unpriced_tokens = 0;
    double unpriced_random_tokens = 0;
  };

  void read(const Placed& placed, const Batch& batch, Time now);
  void read(const Played& played, const Batch& batch, Time now);
  void read(const FirstToken& token, const Batch& batch, Time now);
  void read(const Moved& move, const Batch& batch, Time now);
  void read(const Ended& end, const Batch& batch, Time now);
  void read(const Joined& joined, const Batch& batch, Time now);
  std::optional<Warning> count_end(const Open& open, const Ended& end, std::string_view request_id, Time now);
  std::optional<std::uint32_t> cached_tokens_of(const Open& open, std::string_view route, const Usage& usage);
  void count_tokens(const Open& open, std::string_view route, double prompt_tokens, const Usage& usage);
  void count_claim(core::ReplicaId replica, const CounterShare::Claim& claim);
  void count_hits(core::ReplicaId replica, std::uint64_t cached_tokens, const Misses& misses, double random_tokens);
  void price_hits(Replica& replica);
  [[nodiscard]] Misses misses_of(const Open& open, const Usage& usage) const;
  void count_estimates(const Open& open, double prompt_tokens, const Usage& usage, Time now);
  void count_times(const Open& open, const Account& account, bool served, const Usage& usage, Time now);

  std::unique_ptr<Hidden> hidden_;  // keeps Boost's containers out of this header
  double gpus_per_replica_ = 1;
  double prefill_tokens_per_second_ = 0;  // the last that any replica had; it stands in for those without one
  std::vector<Replica> replicas_;
  Attempts departed_attempts_;
  Figures departed_;
  TopPrefixes prefixes_;
  Journal journal_;
  std::vector<ReplicaWarning> warnings_;
};

}  // namespace warmroute::observe
