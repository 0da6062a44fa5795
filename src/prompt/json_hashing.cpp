#include "prompt/json_hashing.hpp"

namespace warmroute::prompt {
namespace {

// Markers sit on a tool or its function. Further in, the same name would be one of the tool's own parameters.
constexpr int tool_marker_levels = 2;

// Looking further for a duplicate key would make a huge object cost quadratic time.
constexpr int duplicate_distance_max = 16;

bool is_cache_marker(const Node& member) {
  return member.key == "cache_control" || member.key == "prompt_cache_breakpoint";
}

bool is_overridden(const Node& member, const Node& object) {
  Node::Iterator later{&member};
  ++later;
  for (int distance = 0; later != object.end() && distance < duplicate_distance_max; ++later, ++distance) {
    if ((*later).key == member.key) return true;
  }
  return false;
}

Hash tag(Kind kind) { return static_cast<Hash>(kind); }

struct Compacted {
  Hash hash = 0;
  std::uint64_t bytes = 0;
};

Compacted without_spaces(std::string_view json) {
  Compacted result;
  for (const char c : json) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte <= ' ') continue;
    result.hash = (result.hash ^ byte) * 0x100000001b3U;  // FNV-1a's step
    ++result.bytes;
  }
  return result;
}

// NOLINTBEGIN(misc-no-recursion): bounded by the depth of the tree
void add_json(const Node& node, int marker_levels, BlockBuilder& out) {
  if (node.kind == Kind::raw) {
    const Compacted compacted = without_spaces(node.text);
    out.mark(compacted.hash, compacted.bytes);
    return;
  }
  // Two quotes or brackets, and a comma; a key has its own quotes and a colon.
  out.mark(tag(node.kind), node.kind == Kind::atom ? 1 : 3);
  out.add_text(node.text);
  for (const Node& child : node) {
    if (marker_levels > 0 && is_cache_marker(child)) continue;
    if (node.kind == Kind::object) out.mark(hash_bytes(child.key), child.key.size() + 3);
    add_json(child, marker_levels - 1, out);
  }
  if (node.kind == Kind::object || node.kind == Kind::array) out.mark(~tag(node.kind));
}

Hash digest_of(const Node& node, bool skip_markers) {
  if (node.kind == Kind::raw) return without_spaces(node.text).hash;
  Hash hash = chain(tag(node.kind), hash_bytes(node.text));
  for (const Node& child : node) {
    if (node.kind == Kind::array) {
      hash = chain(hash, digest_of(child, false));
    } else if (!(skip_markers && is_cache_marker(child)) && !is_overridden(child, node)) {
      hash += chain(hash_bytes(child.key), digest_of(child, false));
    }
  }
  return hash;
}
// NOLINTEND(misc-no-recursion)

}  // namespace

Hash digest(const Node& node) { return digest_of(node, true); }

std::uint64_t text_bytes(const Node& node) {  // NOLINT(misc-no-recursion)
  std::uint64_t bytes = node.kind == Kind::raw ? without_spaces(node.text).bytes : node.text.size();
  for (const Node& child : node) bytes += is_cache_marker(child) ? 0 : text_bytes(child);
  return bytes;
}

void add_option(std::string_view key, const Node& value, BlockBuilder& out) {
  if (!value.empty()) out.mark(chain(hash_bytes(key), digest(value)));
}

void add_options(const JsonTree& body, std::span<const std::string_view> keys, BlockBuilder& out) {
  for (const std::string_view key : keys) add_option(key, body[key], out);
}

void add_value(const Node& node, BlockBuilder& out) {
  if (node.kind == Kind::string) {
    out.add_text(node.text);
  } else if (!node.empty()) {
    add_json(node, 0, out);
  }
}

void add_definitions(const Node& list, BlockBuilder& out, std::string_view only) {
  if (list.empty()) return;
  out.mark(hash_bytes(list.key));
  if (list.kind == Kind::array) {
    for (const Node& definition : list) {
      if (only.empty() || tool_name(definition) == only) add_json(definition, tool_marker_levels, out);
    }
  } else {
    add_json(list, 0, out);
  }
  out.close();
}

}  // namespace warmroute::prompt
