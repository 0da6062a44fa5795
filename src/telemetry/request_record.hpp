#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/time.hpp"
#include "base/usage.hpp"

namespace warmroute::telemetry {

// A request passes through these in order.
enum class Phase : std::uint8_t { read, fingerprint, admit, connect, relay };
inline constexpr std::array<std::string_view, 5> phase_names{"read", "fingerprint", "admit", "connect", "relay"};

// Who ended a request: nobody early, or one of the three parties.
enum class End : std::uint8_t { complete, client, replica, gateway };
inline constexpr std::array<std::string_view, 4> end_names{"complete", "client", "replica", "gateway"};

// What the response cache did for a request: nothing, called an engine, joined such a call, or had the answer.
enum class Repeat : std::uint8_t { none, miss, shared, hit };

constexpr std::string_view to_string(Repeat repeat) {
  return std::array<std::string_view, 4>{"", "miss", "shared", "hit"}.at(static_cast<std::size_t>(repeat));
}

// What happened to one request. It holds no prompt text and no keys.
struct RequestRecord {
  std::string_view request_id;
  std::string_view client;
  std::string_view trace_id;
  std::string_view method;
  std::string_view path;
  std::string_view model;
  std::string_view tenant;
  std::string_view pool;
  std::string_view replica;
  std::string_view reason;
  std::string_view error;  // the code of our own error, if there was one
  unsigned status = 0;     // 0 if the client got none
  End end = End::complete;
  Phase phase = Phase::read;
  Repeat response_cache = Repeat::none;
  std::uint32_t attempts = 0;
  std::uint32_t expected_cached_tokens = 0;
  Usage usage;
  Duration duration{};
  std::optional<Duration> time_to_first_token;
};

}  // namespace warmroute::telemetry
