#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/time.hpp"

namespace warmroute::sim {

// What became of one request, simulated or sent over HTTP. Times count from the start of the run.
struct Record {
  std::uint32_t session = 0;
  std::uint32_t turn = 0;
  std::optional<std::uint32_t> replica;
  std::string_view reason;  // the router's, where it is known
  std::uint32_t prompt_tokens = 0;
  std::optional<std::uint32_t> cached_tokens;
  std::uint32_t output_tokens = 0;
  std::uint32_t warming_requests = 0;  // those sent while this was the newest request
  std::uint32_t warming_tokens = 0;    // what warming made engines compute in that time
  bool was_split = false;
  bool succeeded = false;
  Duration sent{};
  Duration first_token{};
  Duration finished{};

  [[nodiscard]] Duration ttft() const { return first_token - sent; }
  bool operator==(const Record&) const = default;
};

// Apart from the first two counts, it describes the requests that succeeded.
struct Summary {
  std::size_t requests = 0;
  std::size_t failures = 0;
  std::optional<double> hit_rate;  // cached tokens less warming's, over prompt tokens, where both are known
  std::uint64_t warming_requests = 0;
  std::uint64_t warming_tokens = 0;
  Duration ttft_mean{};
  Duration ttft_p50{};
  Duration ttft_p90{};
  Duration ttft_p99{};
  std::vector<std::size_t> requests_by_replica;
  double split_share = 0;
  double busiest_share = 0;  // of requests, on one replica
  double moved_share = 0;    // of later turns, those on another replica than the turn before
};

// A session's records must be in the order of its turns.
Summary summarize(std::span<const Record> records);

}  // namespace warmroute::sim
