#pragma once

#include <cstdint>

#include "base/time.hpp"

namespace warmroute::config {

// The `limits` block. The initial values are the defaults.
struct Limits {
  std::uint32_t connections_max = 0;  // 0 goes by the limit on file descriptors
  std::uint64_t head_bytes_max = std::uint64_t{64} << 10U;
  Duration head_timeout = 10s;
  std::uint64_t body_bytes_max = std::uint64_t{64} << 20U;
  Duration body_timeout = 60s;
  std::uint64_t all_bodies_bytes_max = std::uint64_t{1} << 30U;
  std::uint64_t index_bytes_max = std::uint64_t{256} << 20U;

  std::uint32_t queue_requests_max = 1024;
  std::uint64_t queue_bytes_max = std::uint64_t{256} << 20U;
  Duration queue_timeout = 30s;
  Duration cache_wait = 4min;  // Node.js waits five minutes for a reply's head, and the SDKs ten for a reply

  Duration connect_timeout = 2s;
  Duration stream_first_byte_timeout = 10min;
  Duration plain_first_byte_timeout = 60min;
  Duration silence_timeout = 5min;
  Duration stream_timeout{};  // zero for none
  Duration backend_idle_timeout = 4s;

  std::uint32_t stored_responses_max = 1'000'000;
  std::uint32_t retries = 2;
  std::uint32_t retry_percent = 20;
  std::uint32_t retries_per_second = 10;
  Duration hold_timeout = 30s;
  Duration hang_timeout = 20s;

  bool operator==(const Limits&) const = default;
};

}  // namespace warmroute::config
