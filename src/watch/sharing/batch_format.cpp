#include "watch/sharing/batch_format.hpp"

#include <endian.h>

#include <algorithm>
#include <cstring>
#include <limits>

namespace warmroute::watch {
namespace {

using core::PeerUpdate;
using std::chrono::microseconds;

enum class EventKind : std::uint8_t { placed, first_token, ended, emptied };

constexpr std::uint64_t stored_micros_max = std::uint64_t{1} << 52U;
constexpr std::uint32_t count_max = std::numeric_limits<std::uint32_t>::max();

struct BatchWriter {
  std::string bytes;

  void hash(Hash value) {
    value = htole64(value);
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  void number(std::uint64_t value) {
    for (; value >= 0x80U; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
    bytes += static_cast<char>(value);
  }
  void count(std::optional<std::uint32_t> value) { number(value ? std::uint64_t{*value} + 1 : 0); }

  void operator()(const PeerUpdate::Placed& placed) {
    const Fingerprint& prompt = placed.prompt;
    number(static_cast<std::uint64_t>(EventKind::placed));
    for (const Hash each : {placed.replica, prompt.hint, prompt.tenant}) hash(each);
    for (const auto each : {prompt.size_bytes, prompt.body_bytes, placed.held_bytes, placed.held_anywhere_bytes})
      number(each);
    number(prompt.stream ? 1 : 0);
    number(prompt.token_ids ? 1 : 0);
    number(prompt.blocks.size());
    for (std::uint32_t start = 0; const Block& block : prompt.blocks) {
      hash(block.hash);
      number(block.end_bytes - std::exchange(start, block.end_bytes));
    }
  }
  void operator()(PeerUpdate::FirstToken /*unused*/) { number(static_cast<std::uint64_t>(EventKind::first_token)); }
  void operator()(const PeerUpdate::Ended& ended) {
    number(static_cast<std::uint64_t>(EventKind::ended));
    number(static_cast<std::uint64_t>(ended.outcome));
    number(ended.computed ? 1 : 0);
    for (const auto each : {ended.usage.prompt_tokens, ended.usage.cached_tokens, ended.usage.output_tokens})
      count(each);
    number(ended.usage.output_events);
  }
  void operator()(const PeerUpdate::Emptied& emptied) {
    number(static_cast<std::uint64_t>(EventKind::emptied));
    hash(emptied.replica);
  }
};

// After a fault it reads zeros.
struct BatchReader {
  std::string_view rest;
  bool sound = true;

  [[nodiscard]] bool has_more() const { return sound && !rest.empty(); }

  Hash hash() {
    Hash value = 0;
    sound = sound && rest.size() >= sizeof value;
    if (!sound) return 0;
    std::memcpy(&value, rest.data(), sizeof value);
    rest.remove_prefix(sizeof value);
    return le64toh(value);
  }
  std::uint64_t number(std::uint64_t max = std::numeric_limits<std::uint64_t>::max()) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && has_more(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(rest.front());
      rest.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80U && value <= max) return value;
      if (byte < 0x80U) break;
    }
    sound = false;
    return 0;
  }
  std::uint32_t size(std::uint32_t max = count_max) { return static_cast<std::uint32_t>(number(max)); }
  bool flag() { return number(1) == 1; }
  std::optional<std::uint32_t> count() {
    const std::uint64_t stored = number(std::uint64_t{count_max} + 1);
    return stored == 0 ? std::nullopt : std::optional(static_cast<std::uint32_t>(stored - 1));
  }

  PeerUpdate::Placed placed() {
    PeerUpdate::Placed placed{.replica = hash()};
    Fingerprint& prompt = placed.prompt;
    prompt.hint = hash();
    prompt.tenant = hash();
    prompt.size_bytes = size();
    prompt.body_bytes = size();
    placed.held_bytes = size(prompt.size_bytes);
    placed.held_anywhere_bytes = size();
    prompt.stream = flag();
    prompt.token_ids = flag();
    prompt.blocks.resize(number(rest.size() / sizeof(Hash)));
    for (std::uint32_t start = 0; Block& block : prompt.blocks) {
      block.hash = hash();
      block.end_bytes = start + size(prompt.size_bytes - start);
      sound = sound && std::exchange(start, block.end_bytes) < block.end_bytes;
    }
    return placed;
  }
  PeerUpdate::Ended ended() {
    return {.outcome = static_cast<core::Outcome>(number(core::outcome_names.size() - 1)),
            .computed = flag(),
            .usage = {
                .prompt_tokens = count(), .cached_tokens = count(), .output_tokens = count(), .output_events = size()}};
  }
};

}  // namespace

std::string encode_update(const PoolUpdate& batch, Time epoch) {
  BatchWriter writer;
  writer.hash(batch.pool);
  writer.hash(batch.update.gateway);
  writer.number(batch.update.sequence);
  for (const PeerUpdate::Event& event : batch.update.events) {
    writer.number(event.ticket);
    writer.number(static_cast<std::uint64_t>(std::max(event.at - epoch, Duration()) / microseconds(1)));
    std::visit(writer, event.what);
  }
  return std::move(writer.bytes);
}

std::optional<PoolUpdate> decode_update(std::string_view bytes, Time epoch) {
  BatchReader reader{bytes};
  PoolUpdate batch{.pool = reader.hash(), .update = {.gateway = reader.hash(), .sequence = reader.number()}};
  while (reader.has_more()) {
    PeerUpdate::Event event{.ticket = reader.number(),
                            .at = epoch + microseconds(reader.number(stored_micros_max)),
                            .what = PeerUpdate::FirstToken{}};
    const auto kind = static_cast<EventKind>(reader.number(static_cast<std::uint64_t>(EventKind::emptied)));
    if (kind == EventKind::placed) event.what = reader.placed();
    if (kind == EventKind::ended) event.what = reader.ended();
    if (kind == EventKind::emptied) event.what = PeerUpdate::Emptied{reader.hash()};
    batch.update.events.push_back(std::move(event));
  }
  return reader.sound ? std::optional(std::move(batch)) : std::nullopt;
}

std::string encode_owners(std::span<const runtime::OwnerNote> notes) {
  BatchWriter writer;
  for (const auto& [id, owner] : notes) {
    for (const Hash each : {id, owner.pool, owner.replica, owner.tenant}) writer.hash(each);
  }
  return std::move(writer.bytes);
}

std::optional<std::vector<runtime::OwnerNote>> decode_owners(std::string_view bytes) {
  BatchReader reader{bytes};
  std::vector<runtime::OwnerNote> notes;
  while (reader.has_more()) {
    notes.push_back(
        {.id = reader.hash(), .owner = {.pool = reader.hash(), .replica = reader.hash(), .tenant = reader.hash()}});
  }
  return reader.sound ? std::optional(std::move(notes)) : std::nullopt;
}

}  // namespace warmroute::watch
