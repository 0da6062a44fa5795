#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/hash.hpp"

namespace warmroute {

// Where an engine keeps a block, fastest first.
enum class Tier : std::uint8_t { gpu, cpu, storage };

// What an engine says has become of some blocks of its KV cache, in whichever encoding it said it.
struct KvEvent {
  enum class Kind : std::uint8_t { stored, removed, cleared };

  Kind kind = Kind::stored;
  Tier tier = Tier::gpu;
  std::uint32_t group = 0;     // a hybrid model has a cache for each kind of layer
  std::vector<Hash> hashes{};  // the engine's own, and opaque

  // The rest is for `stored`.
  std::optional<Hash> parent{};         // none at a prompt's start
  std::vector<std::uint32_t> tokens{};  // empty where an offloader leaves them out
  std::uint32_t block_tokens = 0;
  std::string adapter{};
  // A digest for each block of its salt, media and the like; 0 or missing for none. That of a salt is its salt_key().
  std::vector<Hash> extra_keys{};
  bool full_attention = true;
};

// Takes one replica's feed, in order, from one thread.
class KvEventSink {
 public:
  virtual ~KvEventSink() = default;

  virtual void connected(bool is_connected) = 0;
  virtual void batch(std::span<const KvEvent> events) = 0;
  // The engine has started again, with an empty cache.
  virtual void restarted() = 0;
  // Batches were missed and could not be replayed.
  virtual void lost() = 0;
  virtual void skipped(std::uint64_t malformed, std::uint64_t of_unknown_type) = 0;
};

}  // namespace warmroute
