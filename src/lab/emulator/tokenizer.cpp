#include "lab/emulator/tokenizer.hpp"

#include <algorithm>
#include <utility>

namespace warmroute::emulator {

void Tokenizer::add_text(std::string_view text) {
  constexpr std::size_t token_bytes_max = sizeof(std::uint64_t);
  for (std::size_t at = 0; at < text.size();) {
    if (text[at] == ' ') {
      ++at;
      continue;
    }
    const bool starts_word = at == 0 || text[at - 1] == ' ';
    const std::size_t end = std::min(text.size(), at + token_bytes_max);
    std::uint64_t token = 0;
    for (; at < end && text[at] != ' '; ++at) token = (token << 8U) | static_cast<unsigned char>(text[at]);
    add_token(starts_word ? token : ~token);
  }
}

void Tokenizer::add_token(std::uint64_t token) {
  constexpr std::uint64_t vocabulary = 1U << 17U;
  add_id(scramble(token) % vocabulary);
}

void Tokenizer::add_id(TokenId id) {
  if (++tokens_ > tokens_max_) return;
  if (ids_ != nullptr) ids_->push_back(id);
  hash_ = chain(hash_, id);
  if (++open_tokens_ == page_tokens_) pages_.push_back({.hash = hash_, .tokens = std::exchange(open_tokens_, 0)});
}

void Tokenizer::add_copies(std::uint64_t token, std::uint32_t count) {
  for (; count > 0 && tokens_ < tokens_max_; --count) add_token(token);
  tokens_ += count;
}

std::vector<sim::Chunk> Tokenizer::take_pages() && {
  if (open_tokens_ > 0) pages_.push_back({.hash = hash_, .tokens = open_tokens_});
  return std::move(pages_);
}

}  // namespace warmroute::emulator
