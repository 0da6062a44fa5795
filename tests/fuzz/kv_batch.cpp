#include "wire/kv_batch.hpp"

#include "target.hpp"

void fuzz(std::string_view input) {
  std::size_t items = 0;
  for (const auto& event : warmroute::wire::read_kv_batch(input).events) {
    require(event.tokens.empty() || event.tokens.size() == event.hashes.size() * event.block_tokens);
    require(event.extra_keys.empty() || event.extra_keys.size() == event.hashes.size());
    items += 1 + event.hashes.size() + event.tokens.size();
  }
  require(items <= input.size());
}
