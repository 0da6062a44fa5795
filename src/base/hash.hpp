#pragma once

#include <cstdint>
#include <string_view>

namespace warmroute {

using Hash = std::uint64_t;

Hash hash_bytes(std::string_view bytes);

// A one-to-one scramble (the SplitMix64 finaliser).
constexpr Hash scramble(std::uint64_t value) {
  value = (value ^ (value >> 30U)) * 0xbf58476d1ce4e5b9U;
  value = (value ^ (value >> 27U)) * 0x94d049bb133111ebU;
  return value ^ (value >> 31U);
}

// Extends a chain by one link. Order matters.
constexpr Hash chain(Hash before, std::uint64_t link) { return scramble((before * 0x9e3779b97f4a7c15U) + link + 1); }

}  // namespace warmroute
