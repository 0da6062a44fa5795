#include "wire/kv_transfer.hpp"

#include "base/json.hpp"
#include "prompt/edited_body.hpp"
#include "prompt/format.hpp"
#include "wire/json_view.hpp"
#include "wire/sse.hpp"

namespace warmroute::wire {
namespace {

constexpr std::string_view transfer_key = "kv_transfer_params";

std::string push_address(const Json& params) {
  Json address = Json::object();
  for (const char* key :
       {"remote_engine_id", "remote_host", "remote_port", "tp_size", "dcp_size", "pp_size", "transfer_mode"}) {
    if (params.contains(key)) address[key] = params.at(key);
  }
  return address.dump();
}

std::string with_cached_tokens(std::string_view usage_json, std::uint32_t cached_tokens) {
  Json usage = parse_json(usage_json);
  if (!usage.is_object()) return std::string(usage_json);
  for (const char* details : {"prompt_tokens_details", "input_tokens_details"}) {
    if (json_at(usage, details, "cached_tokens").is_number()) usage[details]["cached_tokens"] = cached_tokens;
  }
  // Anthropic's input_tokens leave the cached ones out.
  const auto read = json_as<std::uint32_t>(json_at(usage, "cache_read_input_tokens"));
  const auto input = json_as<std::uint32_t>(json_at(usage, "input_tokens"));
  if (read && input) {
    const std::uint64_t both = std::uint64_t{*read} + *input;
    usage["cache_read_input_tokens"] = std::min<std::uint64_t>(cached_tokens, both);
    usage["input_tokens"] = both - std::min<std::uint64_t>(cached_tokens, both);
  }
  return usage.dump();
}

// The edits to one object in `text`, which is padded.
void add_transfer_edits(std::string_view object, std::string_view text, std::optional<std::uint32_t> cached_tokens,
                        prompt::Splices& edits) {
  std::array<std::string_view, 2> found;
  if (!prompt::JsonTree().locate(object, prompt::keys(transfer_key, "usage"), found)) return;
  const auto [params, usage] = found;
  if (params.starts_with('{')) edits.push_back(prompt::replacing(params, text, "null"));
  if (cached_tokens && usage.starts_with('{'))
    edits.push_back(prompt::replacing(usage, text, with_cached_tokens(usage, *cached_tokens)));
}

}  // namespace

// NIXL's connectors ignore the id, so one form serves before the connector is known.
std::string prefill_params(std::string_view transfer_id) {
  return Json{{"do_remote_decode", true}, {"do_remote_prefill", false}, {"transfer_id", transfer_id}}.dump();
}

std::string decode_params(const Connector& connector, std::string_view transfer_id) {
  Json params = parse_json(connector.address);
  params["do_remote_prefill"] = true;
  params["do_remote_decode"] = false;
  params[connector.kind == Connector::Kind::push ? "remote_request_id" : "transfer_id"] = transfer_id;
  return params.dump();
}

std::string pull_params(const HostPort& source, std::string_view transfer_id) {
  const Json peer{{"kv_request_id", transfer_id}, {"remote_host", source.host}, {"remote_port", source.port}};
  return Json{{"remote_kv_source", peer}}.dump();
}

Prefilled read_prefill_reply(std::string_view body) {
  const JsonObject reply(body);
  const std::string_view text = reply[transfer_key].json;
  const Json params = parse_json(text);
  if (!params.is_object() || params.empty()) return {};
  const bool pushes = json_as<std::string_view>(json_at(params, "transfer_mode")) == "push";
  return {.params = std::string(text),
          .connector = pushes ? Connector{Connector::Kind::push, push_address(params)} : Connector(),
          .cached_tokens = json_as<std::uint32_t>(json_at(params, "remote_prefill_cached_tokens"))};
}

std::optional<Connector> read_mooncake_engines(std::string_view body, const HostPort& bootstrap, std::uint32_t rank) {
  const Json engines = parse_json(body);
  const auto id = json_as<std::string_view>(json_at(engines, std::to_string(rank), "engine_id"));
  if (!id) return std::nullopt;
  const Json address{{"remote_engine_id", *id}, {"remote_bootstrap_addr", "http://" + to_string(bootstrap)}};
  return Connector{Connector::Kind::mooncake, address.dump()};
}

bool may_show_transfer(std::string_view json) { return contains(json, "_tokens\"") || contains(json, transfer_key); }

std::string without_transfer(std::string_view json, std::optional<std::uint32_t> cached_tokens) {
  const std::string padded = std::string(json).append(prompt::padding_bytes, '\0');
  const std::string_view text(padded.data(), json.size());
  prompt::Splices edits;
  add_transfer_edits(text, text, cached_tokens, edits);
  std::array<std::string_view, 2> envelopes;
  if (prompt::JsonTree().locate(text, prompt::keys("response", "message"), envelopes)) {
    for (const std::string_view each : envelopes) {
      if (each.starts_with('{')) add_transfer_edits(each, text, cached_tokens, edits);
    }
  }
  std::ranges::sort(edits, std::greater(), &prompt::Splice::offset);
  std::string edited;
  for (const std::string_view piece : prompt::pieces_of(text, edits)) edited += piece;
  return edited;
}

}  // namespace warmroute::wire
