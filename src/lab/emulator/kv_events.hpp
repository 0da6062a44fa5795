#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/hash.hpp"
#include "lab/emulator/sequence.hpp"

namespace warmroute::emulator {

// Collects one step's changes to the cache as vLLM's KV events.
class EventBatch {
 public:
  explicit EventBatch(std::uint32_t page_tokens);
  ~EventBatch();

  // The sequence's pages from `begin` up to `end`, which may be none.
  void add_stored(const Sequence& sequence, std::size_t begin, std::size_t end, std::string_view medium);
  void add_removed(Hash page, std::string_view medium);
  void add_cleared();

  [[nodiscard]] bool empty() const;
  // Gives the batch as msgpack, and starts the next.
  std::string take();

 private:
  struct Events;

  std::uint32_t page_tokens_;
  std::unique_ptr<Events> events_;
};

}  // namespace warmroute::emulator
