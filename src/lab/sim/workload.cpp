#include "lab/sim/workload.hpp"

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>
#include <unordered_set>

#include "base/random.hpp"

namespace warmroute::sim {
namespace {

constexpr std::uint32_t block_tokens_max = 512;

constexpr std::size_t word_bytes = 4;
constexpr std::string_view words =
    "act add age air all and any arm art ask bad bag bar bed big bit box boy bus but buy can car cat cup cut day dog "
    "dry ear eat end eye far few fit fly for fun gas get hot ice job key law leg let low map new not now oil old one "
    "out own pay red run sea set sun ";

void append(std::vector<Chunk>& chunks, const Segment& segment) {
  const Hash before = chunks.empty() ? 0 : chunks.back().hash;
  chunks.push_back({.hash = chain(chain(before, segment.id), segment.tokens), .tokens = segment.tokens});
}

std::uint32_t count_tokens(const std::vector<Segment>& segments) {
  std::uint32_t tokens = 0;
  for (const Segment& segment : segments) tokens += segment.tokens;
  return tokens;
}

}  // namespace

std::vector<Chunk> chunks_of(const Session& session, std::size_t turn) {
  std::vector<Chunk> chunks;
  if (const Turn& whole = session.turns[turn]; !whole.prompt.empty()) {
    chunks.reserve(whole.prompt.size() + 1);
    for (const Segment& segment : whole.prompt) append(chunks, segment);
    append(chunks, whole.output);
    return chunks;
  }
  chunks.reserve(session.preamble.size() + (2 * (turn + 1)));
  for (const Segment& segment : session.preamble) append(chunks, segment);
  for (const Turn& each : std::span(session.turns).first(turn + 1)) {
    append(chunks, each.input);
    append(chunks, each.output);
  }
  return chunks;
}

std::uint32_t prompt_tokens_of(const Session& session, std::size_t turn) {
  if (!session.turns[turn].prompt.empty()) return count_tokens(session.turns[turn].prompt);
  std::uint32_t tokens = count_tokens(session.preamble) + session.turns[turn].input.tokens;
  for (const Turn& earlier : std::span(session.turns).first(turn))
    tokens += earlier.input.tokens + earlier.output.tokens;
  return tokens;
}

Fingerprint fingerprint_of(const std::vector<Chunk>& chunks, std::uint32_t head_bytes) {
  const auto prompt = std::span(chunks).first(chunks.size() - 1);
  std::size_t blocks = 0;
  for (const Chunk& chunk : prompt) blocks += (chunk.tokens + block_tokens_max - 1) / block_tokens_max;

  Fingerprint fingerprint{.stream = true};
  fingerprint.blocks.reserve(blocks);
  for (const Chunk& chunk : prompt) {
    if (fingerprint.size_bytes < head_bytes) fingerprint.head_hash = chunk.hash;
    for (std::uint32_t offset = 0; offset < chunk.tokens; offset += block_tokens_max) {
      fingerprint.size_bytes += std::min(block_tokens_max, chunk.tokens - offset) * nominal_bytes_per_token;
      fingerprint.blocks.push_back({.hash = chain(chunk.hash, offset), .end_bytes = fingerprint.size_bytes});
    }
  }
  return fingerprint;
}

std::string text_of(const Segment& segment) {
  Random random(chain(segment.id, segment.tokens));
  std::string text(segment.tokens * word_bytes, ' ');
  for (std::size_t at = 0; at < text.size(); at += word_bytes) {
    std::memcpy(&text[at], &words[random.below(words.size() / word_bytes) * word_bytes], word_bytes);
  }
  text.pop_back();
  return text;
}

std::size_t count_requests(const Workload& workload) {
  std::size_t requests = 0;
  for (const Session& session : workload.sessions) requests += session.turns.size();
  return requests;
}

std::uint32_t count_starters(const Workload& workload) {
  const auto all = static_cast<std::uint32_t>(workload.sessions.size());
  return workload.crowd.sessions > 0 ? std::min(workload.crowd.sessions, all) : all;
}

double ceiling_hit_rate(const Workload& workload) {
  // Each distinct chunk of input is missed exactly once, whatever the order of the requests.
  std::unordered_set<Hash> seen;
  std::uint64_t prompt_tokens = 0;
  std::uint64_t missed_tokens = 0;
  for (const Session& session : workload.sessions) {
    for (std::size_t turn = 0; turn < session.turns.size(); ++turn) {
      const std::vector<Chunk> chunks = chunks_of(session, turn);
      for (const Chunk& chunk : std::span(chunks).first(chunks.size() - 1)) {
        prompt_tokens += chunk.tokens;
        if (seen.insert(chunk.hash).second) missed_tokens += chunk.tokens;
      }
      seen.insert(chunks.back().hash);
    }
  }
  return prompt_tokens == 0 ? 0 : 1 - (static_cast<double>(missed_tokens) / static_cast<double>(prompt_tokens));
}

}  // namespace warmroute::sim
