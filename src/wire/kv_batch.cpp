#include "wire/kv_batch.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <limits>
#include <span>
#include <string>

#include "wire/msgpack.hpp"

namespace warmroute::wire {
namespace {

constexpr std::size_t adapter_bytes_max = 1024;

// An event's fields, whichever way they were written. One that is absent is nil.
struct KvFields {
  Packed type, hashes, parent, tokens, block_size, lora_id, medium, lora_name, extra_keys, group, kind, window;
  Packed locality, salt;
};

struct KvKey {
  std::string_view name;
  Packed KvFields::* field;
};

// The first of these are in the order of a BlockStored that is written as an array.
constexpr std::size_t stored_positions = 12;
constexpr std::array<KvKey, 14> kv_keys{{
    {.name = "type", .field = &KvFields::type},
    {.name = "block_hashes", .field = &KvFields::hashes},
    {.name = "parent_block_hash", .field = &KvFields::parent},
    {.name = "token_ids", .field = &KvFields::tokens},
    {.name = "block_size", .field = &KvFields::block_size},
    {.name = "lora_id", .field = &KvFields::lora_id},
    {.name = "medium", .field = &KvFields::medium},
    {.name = "lora_name", .field = &KvFields::lora_name},
    {.name = "extra_keys", .field = &KvFields::extra_keys},
    {.name = "group_idx", .field = &KvFields::group},
    {.name = "kv_cache_spec_kind", .field = &KvFields::kind},
    {.name = "kv_cache_spec_sliding_window", .field = &KvFields::window},
    {.name = "locality", .field = &KvFields::locality},
    {.name = "cache_salt", .field = &KvFields::salt},
}};

std::string_view text_in(const Packed& value) { return value.is(Packed::Type::text) ? value.content() : ""; }

bool is_nil_or(const Packed& value, Packed::Type type) { return value.is(Packed::Type::nil) || value.is(type); }

KvFields fields_by_key(Packed map) {
  KvFields fields;
  while (map.size() > 0) {
    const auto* key = std::ranges::find(kv_keys, text_in(map.pop()), &KvKey::name);
    const Packed value = map.pop();
    if (key != kv_keys.end()) fields.*key->field = value;
  }
  return fields;
}

KvFields fields_by_position(Packed array) {
  KvFields fields;
  fields.type = array.pop();
  if (text_in(fields.type) == "BlockRemoved") {
    for (Packed* field : {&fields.hashes, &fields.medium, &fields.group}) *field = array.pop();
    return fields;
  }
  for (const KvKey& key : std::span(kv_keys).subspan(1, stored_positions - 1)) {
    // SGLang parts from vLLM after the medium, with a map of its own.
    const Packed value = array.pop();
    if (key.field == &KvFields::lora_name && value.is(Packed::Type::map)) {
      fields.salt = fields_by_key(value).salt;
      break;
    }
    fields.*key.field = value;
  }
  return fields;
}

// Signed, unsigned and byte forms of one hash come out equal.
std::optional<Hash> block_hash_in(const Packed& value) {
  if (value.is(Packed::Type::integer)) return value.bits();
  if (value.is(Packed::Type::binary) && !value.content().empty()) return from_big_endian(value.content());
  return std::nullopt;
}

std::optional<std::uint32_t> count_in(const Packed& value) {
  if (!value.is(Packed::Type::integer) || value.bits() > std::numeric_limits<std::uint32_t>::max()) return std::nullopt;
  return static_cast<std::uint32_t>(value.bits());
}

// With EAGLE, SGLang pairs each token with the next.
std::optional<std::uint32_t> token_in(const Packed& value) {
  return count_in(value.is(Packed::Type::array) ? Packed(value).pop() : value);
}

template <class T, class Read>
bool read_each(Packed array, Read read, std::vector<T>& values) {
  values.reserve(array.size());
  while (array.size() > 0) {
    const std::optional<T> value = read(array.pop());
    if (!value) return false;
    values.push_back(*value);
  }
  return true;
}

template <class T, class Read>
bool read_unless_nil(const Packed& value, Read read, T& into) {
  const auto found = read(value);
  if (found) into = *found;  // NOLINT(bugprone-optional-value-conversion): only some T are optional
  return found || value.is(Packed::Type::nil);
}

// A medium that we do not know is taken for the slowest.
Tier tier_in(const KvFields& fields) {
  if (text_in(fields.locality) == "REMOTE") return Tier::storage;
  std::string medium(text_in(fields.medium).substr(0, 3));
  std::ranges::transform(medium, medium.begin(), [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  if (medium.empty() || medium == "GPU") return Tier::gpu;
  return medium == "CPU" ? Tier::cpu : Tier::storage;
}

bool is_full_attention(const KvFields& fields) {
  const std::string_view kind = text_in(fields.kind);
  if (kind.empty()) return fields.window.is(Packed::Type::nil);
  return kind.ends_with("full_attention") || kind == "mla_attention";
}

Hash with_extra_key(Hash digest, const Packed& key) {
  return chain(digest, key.is(Packed::Type::integer) ? key.bits() : hash_bytes(key.content()));
}

void read_extra_keys(const KvFields& fields, KvEvent& event) {
  if (!text_in(fields.salt).empty() && !event.parent) event.extra_keys = {with_extra_key(0, fields.salt)};
  for (Packed blocks = fields.extra_keys; blocks.size() > 0 && event.extra_keys.size() < event.hashes.size();) {
    Packed keys = blocks.pop();
    // vLLM repeats the adapter's name for each block.
    if (!event.adapter.empty() && text_in(Packed(keys).pop()) == event.adapter) keys.pop();
    Hash digest = 0;
    while (keys.size() > 0) digest = with_extra_key(digest, keys.pop());
    event.extra_keys.push_back(digest);
  }
  if (!event.extra_keys.empty()) event.extra_keys.resize(event.hashes.size());
}

bool read_stored(const KvFields& fields, KvEvent& event) {
  if (!is_nil_or(fields.tokens, Packed::Type::array) || !read_each(fields.tokens, token_in, event.tokens) ||
      !read_unless_nil(fields.parent, block_hash_in, event.parent) ||
      !read_unless_nil(fields.block_size, count_in, event.block_tokens) ||
      text_in(fields.lora_name).size() > adapter_bytes_max) {
    return false;
  }
  // Sliding-window groups and some offloaders leave hashes out, and then no token can be given to its block.
  if (event.tokens.size() != event.hashes.size() * event.block_tokens) event.tokens.clear();
  event.adapter = text_in(fields.lora_name);
  // Old releases only number their adapters. That matches no model's name, but keeps them apart from the base model.
  if (event.adapter.empty() && fields.lora_id.is(Packed::Type::integer) && fields.lora_id.bits() != 0) {
    event.adapter = "#" + std::to_string(fields.lora_id.bits());
  }
  event.full_attention = is_full_attention(fields);
  read_extra_keys(fields, event);
  return true;
}

bool read_blocks(const KvFields& fields, KvEvent& event) {
  event.tier = tier_in(fields);
  return fields.hashes.is(Packed::Type::array) && is_nil_or(fields.medium, Packed::Type::text) &&
         read_each(fields.hashes, block_hash_in, event.hashes) && read_unless_nil(fields.group, count_in, event.group);
}

void add_kv_event(const Packed& packed, KvBatch& batch) {
  const KvFields fields = packed.is(Packed::Type::map) ? fields_by_key(packed) : fields_by_position(packed);
  const std::string_view type = text_in(fields.type);
  KvEvent event;
  bool well_formed = !type.empty();
  if (type == "BlockStored") {
    well_formed = read_blocks(fields, event) && read_stored(fields, event);
  } else if (type == "BlockRemoved") {
    event.kind = KvEvent::Kind::removed;
    well_formed = read_blocks(fields, event);
  } else if (type == "AllBlocksCleared") {
    event.kind = KvEvent::Kind::cleared;
  } else if (well_formed) {
    ++batch.of_unknown_type;
    return;
  }
  if (well_formed) {
    batch.events.push_back(std::move(event));
  } else {
    ++batch.malformed;
  }
}

}  // namespace

KvBatch read_kv_batch(std::string_view payload) {
  auto parts = Packed::take(payload);
  if (!parts || !parts->is(Packed::Type::array) || !payload.empty()) return {.malformed = 1};
  parts->pop();  // the time
  Packed events = parts->pop();
  if (!events.is(Packed::Type::array)) return {.malformed = 1};
  KvBatch batch;
  while (events.size() > 0) add_kv_event(events.pop(), batch);
  return batch;
}

}  // namespace warmroute::wire
