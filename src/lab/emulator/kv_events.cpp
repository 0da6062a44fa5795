#include "lab/emulator/kv_events.hpp"

#include <chrono>
#include <span>
#include <utility>
#include "base/json.hpp"

namespace warmroute::emulator {
namespace {

// What vLLM hashes into a block besides its tokens and its parent.
Json extra_keys(const Sequence& sequence, std::size_t page) {
  Json keys;
  if (!sequence.adapter.empty()) keys.push_back(sequence.adapter);
  if (page == 0 && !sequence.salt.empty()) keys.push_back(sequence.salt);
  return keys;
}

}  // namespace

struct EventBatch::Events {
  Json::array_t list;
  std::string_view removing_from;  // the last event's medium, if that is a removal
};

EventBatch::EventBatch(std::uint32_t page_tokens) : page_tokens_(page_tokens), events_(std::make_unique<Events>()) {}
EventBatch::~EventBatch() = default;

void EventBatch::add_stored(const Sequence& sequence, std::size_t begin, std::size_t end, std::string_view medium) {
  if (begin >= end) return;
  Json hashes;
  Json keys;
  for (std::size_t page = begin; page < end; ++page) {
    hashes.push_back(sequence.pages[page].hash);
    keys.push_back(extra_keys(sequence, page));
  }
  const auto ids = std::span(sequence.ids).subspan(begin * page_tokens_, (end - begin) * page_tokens_);
  const Json parent = begin == 0 ? Json() : Json(sequence.pages[begin - 1].hash);
  const Json lora_name = sequence.adapter.empty() ? Json() : Json(sequence.adapter);
  events_->list.push_back({{"type", "BlockStored"},
                           {"block_hashes", std::move(hashes)},
                           {"parent_block_hash", parent},
                           {"token_ids", Json::array_t(ids.begin(), ids.end())},
                           {"block_size", page_tokens_},
                           {"lora_id", sequence.adapter.empty() ? Json() : Json(sequence.adapter_id)},
                           {"medium", medium},
                           {"lora_name", lora_name},
                           {"extra_keys", std::move(keys)},
                           {"group_idx", 0},
                           {"kv_cache_spec_kind", "full_attention"}});
  events_->removing_from = {};
}

void EventBatch::add_removed(Hash page, std::string_view medium) {
  if (std::exchange(events_->removing_from, medium) != medium) {
    events_->list.push_back(
        {{"type", "BlockRemoved"}, {"block_hashes", Json::array()}, {"medium", medium}, {"group_idx", 0}});
  }
  events_->list.back()["block_hashes"].push_back(page);
}

void EventBatch::add_cleared() {
  events_->list.push_back({{"type", "AllBlocksCleared"}});
  events_->removing_from = {};
}

bool EventBatch::empty() const { return events_->list.empty(); }

std::string EventBatch::take() {
  const std::chrono::duration<double> since_epoch = std::chrono::system_clock::now().time_since_epoch();
  constexpr int data_parallel_rank = 0;
  std::string payload;
  Json::to_msgpack(Json::array({since_epoch.count(), std::move(events_->list), data_parallel_rank}), payload);
  *events_ = {};
  return payload;
}

}  // namespace warmroute::emulator
