#include "features/tenants/salt_mask.hpp"

#include <algorithm>
#include <array>

#include "features/tenants/fields.hpp"
#include "prompt/json_tree.hpp"

namespace warmroute::features {

SaltMask::SaltMask(std::string_view request_body) {
  prompt::JsonTree tree;
  if (tree.parse(request_body, std::array{salt_key})) salt_ = tree[salt_key].text;
}

std::string_view SaltMask::pass(std::string_view piece) {
  constexpr std::size_t run_bytes = 8;  // fewer could be chance
  const std::string text = tail_ + std::string(piece);
  masked_ = text;
  for (std::size_t at = 0; at + run_bytes <= text.size(); ++at) {
    if (salt_.find(std::string_view(text).substr(at, run_bytes)) == std::string::npos) continue;
    masked_.replace(at, run_bytes, run_bytes, '*');
  }
  for (const std::string& word : words_) {
    for (auto at = text.find(word); at != std::string::npos; at = text.find(word, at + 1))
      masked_.replace(at, word.size(), word.size(), '*');
  }
  tail_ = text.substr(text.size() - std::min(text.size(), run_bytes - 1));
  return std::string_view(masked_).substr(text.size() - piece.size());
}

}  // namespace warmroute::features
