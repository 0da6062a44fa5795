#include "prompt/head.hpp"

#include "prompt/escapes.hpp"

namespace warmroute::prompt {

void Head::add_text(std::string_view text) {
  constexpr std::size_t character_bytes_max = 4;
  const std::string utf8 = unescaped(text.substr(0, room_ * character_bytes_max));
  std::size_t end = 0;
  for (; end < utf8.size(); ++end) {
    const bool starts_character = (static_cast<unsigned char>(utf8[end]) & 0xC0U) != 0x80;
    if (!starts_character) continue;
    if (full()) break;
    --room_;
  }
  bytes_.append(utf8, 0, end);
}

void Head::add_token_id(std::uint32_t id) {
  if (full()) return;
  --room_;
  bytes_.append(reinterpret_cast<const char*>(&id), sizeof id);
}

}  // namespace warmroute::prompt
