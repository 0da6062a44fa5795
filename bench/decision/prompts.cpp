#include "prompts.hpp"

#include <cmath>

namespace warmroute::bench {
namespace {

constexpr std::uint32_t kilobyte = 1024;
constexpr std::uint32_t preamble_bytes = 4 * kilobyte;
constexpr std::uint32_t document_bytes = 24 * kilobyte;
constexpr std::uint32_t question_bytes = 4 * kilobyte;
constexpr std::uint32_t turn_bytes = 2 * kilobyte;
constexpr std::uint32_t history_bytes_min = 20 * kilobyte;
constexpr std::uint32_t history_bytes_max = 36 * kilobyte;
constexpr double documents = 100'000;
constexpr double conversation_share = 0.40;
constexpr double document_share = 0.35;

}  // namespace

Prompts::Prompts(std::size_t conversations) : conversations_(conversations) {}

const Fingerprint& Prompts::next() {
  prompt_.blocks.clear();
  prompt_.size_bytes = 0;
  append(0, preamble_bytes);
  const double kind = random_.uniform();
  if (kind < conversation_share) {
    append_turn(conversations_[random_.below(conversations_.size())]);
  } else if (kind < conversation_share + document_share) {
    append(static_cast<Hash>(std::pow(documents, random_.uniform())), document_bytes);  // close to Zipf's law
    append(random_.next(), question_bytes);
  } else {
    append(random_.next(), document_bytes + question_bytes);
  }
  prompt_.body_bytes = prompt_.size_bytes;
  return prompt_;
}

void Prompts::append(Hash text, std::uint32_t bytes) {
  for (std::uint32_t added = 0; added < bytes; added += block_bytes) {
    prompt_.size_bytes += block_bytes;
    const Hash before = prompt_.blocks.empty() ? 0 : prompt_.blocks.back().hash;
    prompt_.blocks.push_back({.hash = chain(before, text), .end_bytes = prompt_.size_bytes});
  }
}

void Prompts::append_turn(Conversation& conversation) {
  conversation.history_bytes += turn_bytes;
  if (conversation.history_bytes < history_bytes_min || conversation.history_bytes > history_bytes_max) {
    conversation = {.id = random_.next(), .history_bytes = history_bytes_min};
  }
  append(conversation.id, conversation.history_bytes);
}

}  // namespace warmroute::bench
