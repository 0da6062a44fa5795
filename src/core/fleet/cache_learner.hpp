#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "base/engine_report.hpp"
#include "base/fingerprint.hpp"
#include "base/usage.hpp"
#include "core/fleet/ledger.hpp"
#include "core/fleet/miss_record.hpp"
#include "core/index/match.hpp"
#include "core/index/shadow_cache.hpp"
#include "core/saved_index.hpp"

namespace warmroute::core {

enum class CapacitySource : std::uint8_t { assumed, reported, learned };

// What we expected of a request when we sent it.
struct Prediction {
  std::uint32_t prompt_bytes = 0;
  std::uint32_t held_bytes = 0;
  Footprint footprint;
  std::uint32_t era = 0;
  bool may_skip_cache = false;
  // Its part in the ledger and the crowding, as note_sent() has counted it.
  Ledger::Expectation expected{};
  std::uint32_t number = 0;
  double crowded_bytes = 0;
};

// Corrects one replica's shadow cache by what the engine says: its capacity, its tokens' size, and restarts.
class CacheLearner {
 public:
  // Begins with no knowledge of the replica.
  void start(ShadowCache& cache);
  void note_sent(Prediction& prediction, const ShadowCache& cache);
  // The engine never began on it.
  void take_back(const Prediction& prediction);
  // `shared` says that others send to this engine too.
  void read_report(const EngineReport& report, bool shared, ShadowCache& cache, Time now);
  void read_reply(const Prediction& prediction, const Usage& usage, ShadowCache& cache);
  void mark_stale(ShadowCache& cache);
  void forget(ShadowCache& cache);
  // Whether it has forgotten anything since the last call.
  bool take_loss() { return std::exchange(lost_, false); }

  [[nodiscard]] SavedIndex::Cache save() const;
  void restore(const SavedIndex::Cache& saved, ShadowCache& cache);

  // Replies to requests that were sent before the estimate was last overturned say nothing new.
  [[nodiscard]] std::uint32_t era() const { return era_; }
  [[nodiscard]] double bytes_per_token() const { return seen_bytes_ / seen_tokens_; }
  // What a reply takes of the shadow cache.
  [[nodiscard]] std::uint32_t output_bytes(const Usage& usage) const;
  // The engine reuses whole pages only. 1 unless it has said.
  [[nodiscard]] std::uint32_t page_tokens() const { return last_report_.page_tokens.value_or(1); }
  // Whether a request that was served has left a whole page behind.
  [[nodiscard]] bool fills_a_page(std::uint32_t prompt_bytes, const Usage& usage) const;
  // How deep in the cache its recent prompts were found, from 0 if at the top or new, to 1 where they are evicted.
  [[nodiscard]] double crowding() const { return crowding_; }
  [[nodiscard]] double capacity_tokens() const { return capacity_tokens_; }
  [[nodiscard]] CapacitySource capacity_source() const { return source_; }

 private:
  // Too large is safer than too small: a miss corrects it at once, while a hit needs a request sent on hope.
  static constexpr double assumed_capacity_tokens = 2e6;

  struct Finding {
    double found_bytes = 0;
    double slack_bytes = 0;  // templates, pages and uneven tokens blur this much
  };

  void learn_from_miss(const Footprint& footprint, Finding finding, ShadowCache& cache);
  void learn_from_hit(const Footprint& footprint, Finding finding, ShadowCache& cache);
  void learn_from_counters(const Ledger::Balance& balance, const ShadowCache& cache);
  [[nodiscard]] Ledger::Expectation expect(const Prediction& prediction) const;
  [[nodiscard]] double page_tokens_max() const;
  [[nodiscard]] double reported_bytes() const;
  bool learn_ratio(double bytes, double tokens);
  void learn_capacity(double bytes);
  void apply(ShadowCache& cache) const;
  [[nodiscard]] double capacity_bytes() const { return capacity_tokens_ * bytes_per_token(); }

  double crowding_ = 0;
  double capacity_tokens_ = assumed_capacity_tokens;
  CapacitySource source_ = CapacitySource::assumed;
  double seen_bytes_ = nominal_bytes_per_token;
  double seen_tokens_ = 1;
  std::optional<double> odd_miss_depth_;
  MissRecord misses_;
  std::uint32_t counts_divisor_ = 0;  // of every count of cached tokens, so a page is no larger
  std::optional<double> yield_;       // the share of due hits that its counters show when nothing is near eviction
  bool sees_all_traffic_ = false;
  bool others_sent_ = false;  // by the last balance
  std::uint32_t era_ = 0;
  bool lost_ = false;
  EngineReport last_report_;
  Ledger ledger_;
  std::uint32_t sent_ = 0;
  double sent_bytes_ = 0;
  double crowded_bytes_ = 0;
};

}  // namespace warmroute::core
