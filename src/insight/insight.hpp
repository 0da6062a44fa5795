#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "core/router.hpp"
#include "insight/accuracy.hpp"
#include "insight/counter_share.hpp"
#include "insight/figures.hpp"
#include "insight/journal.hpp"
#include "insight/top_prefixes.hpp"

namespace warmroute::insight {

// What a front knows of a request, and the Router does not.
struct Account {
  std::string_view route;  // a literal
  std::string_view request_id{};
  Time read_at{};  // when its body was whole
  Time admitted_at{};
  std::optional<Time> sent_at{};  // first
  std::optional<Block> wanted_prefix{};
};

// Watches one pool's Router, and works out what it saves and why it misses. Like the Router it has no clock or lock.
class Insight final : public core::Observer {
 public:
  Insight(const core::Router& router, std::uint64_t seed);
  ~Insight() override;

  void configure(std::size_t bytes_max, double gpus_per_replica);
  // The id has been given to a new replica. The pool's sums keep what the old one did.
  void add_replica(core::ReplicaId replica);

  void placed(const core::Decision& decision) override;
  void placed_elsewhere(const Fingerprint& prompt, Time now) override;
  void first_token(core::Ticket ticket, const Account& account, Time now);
  // After the Router has been told, so that it has learned from the reply.
  std::optional<Warning> finish(core::Ticket ticket, const Account& account, core::Outcome outcome,
                                const Usage& reported, Time now);

  // After the Router has been told. It shows the hits that replies did not.
  void observe(core::ReplicaId replica, const EngineReport& report, Time now);
  // Warming requests are seen in no other way.
  void count_warming(core::ReplicaId replica, bool served, std::uint32_t computed_tokens, std::uint32_t prompt_tokens);

  [[nodiscard]] const Figures& figures(core::ReplicaId replica) const { return replicas_[replica].figures; }
  [[nodiscard]] bool has_counters(core::ReplicaId replica) const { return replicas_[replica].counters.has_counters(); }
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
    Figures figures;
    Accuracy accuracy;
    CounterShare counters;
    std::map<std::string_view, RouteCounts> routes;
  };

  std::optional<std::uint32_t> cached_tokens_of(const Open& open, std::string_view route, const Usage& usage);
  void count_tokens(const Open& open, std::string_view route, double prompt_tokens, const Usage& usage);
  void count_claim(core::ReplicaId replica, const CounterShare::Claim& claim);
  void count_hits(core::ReplicaId replica, std::uint64_t cached_tokens, const Misses& misses, double random_tokens);
  [[nodiscard]] Misses misses_of(const Open& open, const Usage& usage) const;
  void count_beliefs(const Open& open, double prompt_tokens, const Usage& usage, Time now);
  void count_times(const Open& open, const Account& account, bool served, const Usage& usage, Time now);

  const core::Router& router_;
  std::unique_ptr<Hidden> hidden_;  // keeps Boost's containers out of this header
  double gpus_per_replica_ = 1;
  std::vector<Replica> replicas_;
  Figures departed_;
  TopPrefixes prefixes_;
  Journal journal_;
};

std::optional<double> prefill_tokens_per_second(const core::Replica& replica);

}  // namespace warmroute::insight
