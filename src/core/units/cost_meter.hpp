#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/least_squares.hpp"
#include "core/types.hpp"
#include "core/units/weights.hpp"

namespace warmroute::core {

// Measures what each kind of token costs a pool's replicas.
//
// An engine works in steps, which all its requests share. So a request lasts one step for each of its output tokens,
// and the steps are lengthened by every token that the replica prefills or decodes meanwhile, whoever it is for. A fit
// of durations to those counts gives the seconds for each kind, at any load.
class CostMeter {
 public:
  // Where a replica's counts stood when a request came.
  struct Mark {
    ReplicaId replica = 0;
    Time sent_at;
    Tokens prefilled;
    std::optional<Time> decoding_since;
    double decoder_seconds = 0;
  };

  Mark sent(ReplicaId replica, Time now);
  // At the first token, or at once for a reply that will show none.
  void prefilled(Mark& mark, const Tokens& prompt, Time now);
  // `full_batch` is how many such requests the replica runs when it is full.
  void served(const Mark& mark, double output_tokens, double full_batch, Time now);
  void ended(const Mark& mark, Time now);

  [[nodiscard]] const Weights& weights() const { return weights_; }
  // Of one replica, in weighted tokens.
  [[nodiscard]] std::optional<double> tokens_per_second() const { return tokens_per_second_; }

 private:
  struct Counts {
    Tokens prefilled;
    std::uint32_t decoders = 0;
    double decoder_seconds = 0;
    Time updated_at;
  };

  Counts& counts_at(ReplicaId replica, Time now);
  void refit();

  std::vector<Counts> counts_;  // by replica
  LeastSquares<5> fit_;
  std::uint64_t samples_ = 0;
  double batch_share_ = 0;  // the mean of one over the full batch
  Weights weights_;
  std::optional<double> tokens_per_second_;
};

}  // namespace warmroute::core
