#pragma once

#include <optional>

#include "admin/json.hpp"

namespace warmroute::admin {

// Null for a replica without KV events.
inline Json kv_events_json(const std::optional<core::FeedStatus>& feed) {
  if (!feed) return nullptr;
  Json blocks;
  for (std::size_t tier = 0; tier < core::tier_names.size(); ++tier) {
    blocks[std::string(core::tier_names.at(tier))] = feed->blocks.at(tier);
  }
  return {{"state", core::feed_state_names.at(static_cast<std::size_t>(feed->state))},
          {"block_tokens", feed->block_tokens > 0 ? Json(feed->block_tokens) : Json()},
          {"blocks", std::move(blocks)},
          {"events", feed->events},
          {"malformed", feed->malformed},
          {"unknown", feed->of_unknown_type},
          {"gaps", feed->gaps},
          {"restarts", feed->restarts},
          {"unplaced_blocks", feed->unplaced_blocks},
          {"bound_prompts", feed->bound_prompts},
          {"unbound_prompts", feed->unbound_prompts},
          {"predictions", feed->predictions},
          {"predictions_within_block", feed->predictions_within_block}};
}

}  // namespace warmroute::admin
