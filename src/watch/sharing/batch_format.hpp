#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/sharing/peer_update.hpp"
#include "runtime/owners.hpp"

// What gateways store in Redis, before it is sealed: hashes of 8 bytes, and counts as LEB128. Whatever changes here
// needs a new version in the names of the keys (redis_finder.cpp).
namespace warmroute::watch {

struct PoolUpdate {
  Hash pool = 0;  // of its name
  core::PeerUpdate update;
};

// Times are stored by Redis's clock, which read zero at `epoch`.
std::string encode_update(const PoolUpdate& batch, Time epoch);
std::optional<PoolUpdate> decode_update(std::string_view bytes, Time epoch);

std::string encode_owners(std::span<const runtime::OwnerNote> notes);
std::optional<std::vector<runtime::OwnerNote>> decode_owners(std::string_view bytes);

}  // namespace warmroute::watch
