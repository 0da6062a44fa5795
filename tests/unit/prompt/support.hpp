#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "prompt/reader.hpp"

namespace warmroute::prompt {

// Exactly as much padding as the reader may touch, so that a sanitizer sees any more.
class Padded {
 public:
  explicit Padded(std::string_view body, char padding = ' ') : bytes_(body.size() + padding_bytes, padding) {
    std::ranges::copy(body, bytes_.begin());
  }

  operator std::string_view() const { return {bytes_.data(), bytes_.size() - padding_bytes}; }

 private:
  std::vector<char> bytes_;
};

inline Reader& shared_reader() {
  static Reader reader;
  return reader;
}

inline Fingerprint read(Api api, std::string_view body, TemplateOrder order = {}) {
  return shared_reader().read(api, Padded(body), {}, {.named = {}, .unlisted = {.order = order}});
}

// `members` go before the messages, each followed by a comma.
inline Fingerprint chat(const std::string& messages, const std::string& members = "") {
  return read(Api::chat, "{" + members + R"("messages":[)" + messages + "]}");
}

inline Fingerprint completion(const std::string& prompt) {
  return read(Api::completions, R"({"prompt":)" + prompt + "}");
}

inline std::string user(const std::string& text) { return R"({"role":"user","content":")" + text + R"("})"; }

inline std::string repeat(std::string_view text, std::size_t times) {
  std::string all;
  all.reserve(text.size() * times);
  for (std::size_t i = 0; i < times; ++i) all += text;
  return all;
}

inline std::size_t shared_blocks(const Fingerprint& a, const Fingerprint& b) {
  return static_cast<std::size_t>(std::ranges::mismatch(a.blocks, b.blocks).in1 - a.blocks.begin());
}

inline bool same_prompt(const Fingerprint& a, const Fingerprint& b) {
  return !a.blocks.empty() && a.blocks == b.blocks && a.size_bytes == b.size_bytes;
}

inline bool well_formed(const Fingerprint& fingerprint) {
  std::uint32_t end_bytes = 0;
  for (const Block& block : fingerprint.blocks) {
    if (block.end_bytes <= end_bytes) return false;
    end_bytes = block.end_bytes;
  }
  return end_bytes <= fingerprint.size_bytes;
}

}  // namespace warmroute::prompt
