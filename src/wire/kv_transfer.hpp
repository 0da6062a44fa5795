#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/address.hpp"

// vLLM's kv_transfer_params, by which two replicas find each other. Each is the JSON of that member.
namespace warmroute::wire {

// How a prefill replica hands its cache over. It holds for as long as that process runs.
struct Connector {
  enum class Kind : std::uint8_t {
    pull,      // the decode replica fetches what the prefill's reply names
    push,      // the legs run together, and are paired by their request id
    mooncake,  // together too, and paired by a transfer id
  };

  Kind kind = Kind::pull;
  std::string address{};  // the parameters that are the same for every request

  bool operator==(const Connector&) const = default;
};

std::string prefill_params(std::string_view transfer_id);
// For a connector whose legs run together.
std::string decode_params(const Connector& connector, std::string_view transfer_id);
std::string pull_params(const HostPort& source, std::string_view transfer_id);

// What a prefill's whole reply says.
struct Prefilled {
  std::string params;  // for the decode replica; empty if it has none
  std::optional<Connector> connector;
  std::optional<std::uint32_t> cached_tokens;
};

Prefilled read_prefill_reply(std::string_view body);

// From GET /query of the bootstrap server at `bootstrap`.
std::optional<Connector> read_mooncake_engines(std::string_view body, const HostPort& bootstrap, std::uint32_t rank);

// Of a decode replica's reply or event: empties its kv_transfer_params, and if a count is given, puts that in the place
// of its cached tokens, among which it counts those that were transferred.
std::string without_transfer(std::string_view json, std::optional<std::uint32_t> cached_tokens);
// False for nearly all events.
bool may_show_transfer(std::string_view json);

}  // namespace warmroute::wire
