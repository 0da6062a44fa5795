#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/hash.hpp"
#include "lab/emulator/sequence.hpp"
#include "lab/sim/chunk.hpp"

namespace warmroute::emulator {

// Builds a sequence of tokens, and keeps only the chained hash of each page.
class Tokenizer {
 public:
  // Sequences with different seeds share no page. Past `tokens_max`, tokens are only counted.
  Tokenizer(Hash seed, std::uint32_t page_tokens, std::uint64_t tokens_max)
      : hash_(seed), page_tokens_(page_tokens), tokens_max_(tokens_max) {}

  // From now on, each token's id is appended to `ids`, which must outlive the tokenizer.
  void list_ids_in(std::vector<TokenId>& ids) { ids_ = &ids; }

  // One token for each word between spaces, or for each 8 bytes of a longer one.
  void add_text(std::string_view text);
  // Any number stands for one token of the vocabulary.
  void add_token(std::uint64_t token);
  void add_id(TokenId id);
  void add_copies(std::uint64_t token, std::uint32_t count);

  [[nodiscard]] std::uint64_t tokens() const { return tokens_; }
  [[nodiscard]] Hash hash() const { return hash_; }

  // The last may be short.
  std::vector<sim::Chunk> take_pages() &&;

 private:
  Hash hash_;
  std::uint32_t page_tokens_;
  std::uint64_t tokens_max_;
  std::uint64_t tokens_ = 0;
  std::uint32_t open_tokens_ = 0;  // in the page that is being filled
  std::vector<sim::Chunk> pages_;
  std::vector<TokenId>* ids_ = nullptr;
};

}  // namespace warmroute::emulator
