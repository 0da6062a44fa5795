#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/time.hpp"

namespace warmroute::core {

// How much of a prompt's head one replica has.
struct Reach {
  std::uint32_t held_bytes = 0;
  std::uint32_t hoped_bytes = 0;  // at least as much: it may well be there, but we do not count on it
};

// Of a prompt: a replica that lacks no more of it than the best one does is as good.
inline constexpr double home_margin_share = 0.1;

// A part of a prompt that the index knows, between two forks.
struct Stretch {
  std::uint32_t end_bytes = 0;
  std::uint32_t in_flight = 0;  // requests that contain it, on any replica
  std::uint32_t branches = 0;   // different continuations seen after it
  double traffic_share = 0;     // of recent requests, those that contain it
  Time first_ready_at;          // until then, it is being computed for the first time
};

struct Match {
  std::vector<Stretch> stretches;  // from the prompt's start
  std::vector<Reach> reach;        // by replica
  std::optional<Time> extends;     // the end of the request whose prompt it is the first to go on from
};

// Where a prompt leaves the earlier ones. An engine that keeps only some blocks can resume at one kind of place, and
// not at another.
enum class Parting : std::uint8_t { at_end, new_fork, old_fork };

// Where a prompt's known parts lay in one replica's shadow cache when it was sent there. The reply is judged by it.
struct Footprint {
  enum class State : std::uint8_t { stored, pinned, stale };
  struct Span {
    std::uint32_t start_bytes = 0;
    std::uint32_t end_bytes = 0;
    std::uint64_t depth_bytes = 0;  // of its first byte
    State state = State::stored;
  };

  std::vector<Span> spans;  // from the prompt's start, without gaps, ghosts included
  Parting parting = Parting::at_end;
};

}  // namespace warmroute::core
