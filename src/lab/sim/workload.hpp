#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/fingerprint.hpp"
#include "base/time.hpp"
#include "lab/sim/chunk.hpp"

namespace warmroute::sim {

// A piece of text, known only by a number. Equal segments are equal text; others differ from the start.
struct Segment {
  std::uint64_t id = 0;
  std::uint32_t tokens = 1;  // at least 1

  bool operator==(const Segment&) const = default;
};

struct Turn {
  Segment input;
  Segment output;
  Duration delay{};               // see Loop; the first turn's counts from the start of the run
  std::vector<Segment> prompt{};  // when not empty, the whole prompt, in place of preamble, history and input
  std::uint64_t body_offset = 0;  // where its line starts in Workload::bodies_path

  bool operator==(const Turn&) const = default;
};

// A turn's prompt is the preamble, the input and output of every turn before it, and its own input.
struct Session {
  std::vector<Segment> preamble;
  std::vector<Turn> turns;

  bool operator==(const Session&) const = default;
};

enum class Loop : std::uint8_t {
  open,    // a delay counts from when the turn before was sent, whatever the replies do
  closed,  // a delay is time to think, and counts from the end of the reply before
};

// A fixed number of sessions at a time, in a closed loop: when one ends, the next begins.
struct Crowd {
  std::uint32_t sessions = 0;  // 0 for no crowd
  std::size_t requests = 0;    // a sender stops after so many, while the crowd is still whole

  bool operator==(const Crowd&) const = default;
};

struct Workload {
  std::vector<Session> sessions;
  Loop loop = Loop::open;
  std::string bodies_path{};         // the log of request bodies that it was read from, if any
  std::vector<std::string> notes{};  // what the user should know of a trace, such as requests that it lacks
  Crowd crowd{};

  bool operator==(const Workload&) const = default;
};

// What an engine sees of a turn: one chunk for each segment of the prompt, and a last one for the output.
std::vector<Chunk> chunks_of(const Session& session, std::size_t turn);

std::uint32_t prompt_tokens_of(const Session& session, std::size_t turn);

// What a router sees of a streamed turn, given its `chunks_of`. `head_bytes` is the prefix-hash policy's key length.
Fingerprint fingerprint_of(const std::vector<Chunk>& chunks, std::uint32_t head_bytes);

// What a client sends: one common three-letter word for each token, with spaces between.
std::string text_of(const Segment& segment);

std::size_t count_requests(const Workload& workload);

// The sessions that begin by their own delay: all but those that replace others in a crowd.
std::uint32_t count_starters(const Workload& workload);

// The share of prompt tokens that one endless cache would have seen before. No routing does better.
double ceiling_hit_rate(const Workload& workload);

}  // namespace warmroute::sim
