#include "features/tenants/fields.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "apis/apis.hpp"
#include "apis/problems.hpp"
#include "prompt/escapes.hpp"
#include "prompt/form.hpp"
#include "prompt/format.hpp"
#include "wire/sse.hpp"

namespace warmroute::features {
namespace {

struct Forbidden {
  std::string_view name;
  std::string_view effect;
};

constexpr std::string_view names_host = "names a host for the engine to call";
constexpr std::string_view changes_priority = "changes the request's priority";
constexpr std::string_view picks_place = "picks a part of the engine";
constexpr std::string_view names_state = "names state in the engine that may be another tenant's";

constexpr auto forbidden_members = std::to_array<Forbidden>({
    {"bootstrap_host", names_host},
    {"bootstrap_pair_key", names_host},
    {"bootstrap_port", names_host},
    {"bootstrap_room", names_host},
    {"disaggregated_params", names_host},
    {"ec_transfer_params", names_host},
    {"encoder_handoff", names_host},
    {"encoder_urls", names_host},
    {"http_worker_ipc", names_host},
    {"kv_transfer_params", names_host},
    {"priority", changes_priority},
    {"routing_key", changes_priority},
    {"vllm_xargs", "can change how the engine reports its cache"},
    {"custom_logit_processor", "runs code in the engine"},
    {"data_parallel_rank", picks_place},
    {"disagg_prefill_dp_rank", picks_place},
    {"id_slot", picks_place},
    {"routed_dp_rank", picks_place},
    {"verbose", "shows the state of the engine's cache"},
    {"features", names_state},
    {"kv_hints", names_state},
    {"lora_id", names_state},
    {"mm_hashes", names_state},
    {"request_id", names_state},
    {"rid", names_state},
    {"session_params", names_state},
});

constexpr auto forbidden_headers = std::to_array<Forbidden>({
    {"x-encoder-hosts-ports", names_host},
    {"x-prefiller-host-port", names_host},
    {"x-prefiller-url", names_host},
    {"x-sgl-supernode-peer", names_host},
    {"x-sgl-routing-key", changes_priority},
    {"x-priority", changes_priority},
    {"x-vllm-priority", changes_priority},
    {"x-data-parallel-rank", picks_place},
    {"x-conversation-id", names_state},
});

constexpr auto adapter_members = prompt::keys("lora", "lora_path");
constexpr auto policy_members = prompt::keys("model", salt_key, "previous_response_id", "conversation");
constexpr std::size_t members_max = 1024;
constexpr std::size_t key_bytes_shown_max = 100;

wire::Problem not_allowed(std::string_view name, std::string_view effect) {
  return {403, "field_not_allowed", fmt::format("A tenant may not send {}, which {}. Leave it out.", name, effect)};
}

wire::Problem ambiguous(std::string_view cause) {
  return {400, "ambiguous_body",
          fmt::format("A tenant's request must be one JSON object that every engine reads alike, but {}.", cause)};
}

// Parsers in Go ignore a key's case.
std::string folded(std::string_view key) {
  std::string lower(key);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

std::optional<wire::Problem> refuse_member(std::string_view key, std::string_view lower, std::string_view value,
                                           const config::Tenant& tenant) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '\\'; };
  if (!std::ranges::all_of(key, is_plain)) return ambiguous("one of its keys has an escape or is not ASCII");
  if (key != lower && std::ranges::count(policy_members, lower) > 0) {
    return ambiguous(fmt::format("the key \"{}\" is not in lower case", key));
  }
  // Some SDKs spell out their defaults.
  if (value == "null" || (lower == "priority" && value == "0") || (lower == "verbose" && value == "false"))
    return std::nullopt;
  if (const auto found = std::ranges::find(forbidden_members, lower, &Forbidden::name);
      found != forbidden_members.end()) {
    return not_allowed(found->name, found->effect);
  }
  if (!tenant.models.empty() && std::ranges::count(adapter_members, lower) > 0) {
    return not_allowed(lower, "picks an adapter other than by the model's name");
  }
  return std::nullopt;
}

std::optional<wire::Problem> refuse_item(const prompt::Node& item) {
  constexpr std::string_view too_large = "it has too many parts to be read";
  if (item.kind == prompt::Kind::raw) return ambiguous(too_large);
  const bool only_an_id = item["type"].empty() && item["role"].empty() && !item["id"].empty();
  if (item["type"].text == "item_reference" || only_an_id) return not_allowed("an item_reference", names_state);
  if (!item["server_url"].empty()) return not_allowed("a tool's server_url", names_host);
  for (const prompt::Node* parts : {&item["content"], &item["output"]}) {
    if (parts->kind == prompt::Kind::raw) return ambiguous(too_large);
    for (const prompt::Node& part : *parts) {
      if (part.kind == prompt::Kind::raw) return ambiguous(too_large);
      // vLLM keeps processed media under this name, without the salt.
      if (!part["uuid"].empty()) return not_allowed("a media part's uuid", names_state);
    }
  }
  return std::nullopt;
}

// On vLLM's own route, these hold what is refused elsewhere as vllm_xargs, kv_transfer_params and a part's uuid.
std::optional<wire::Problem> refuse_nested_in_token_generate(std::string_view body) {
  prompt::JsonTree tree;
  if (!tree.parse(body, prompt::keys("sampling_params", "content_parts"))) return ambiguous("it is not valid JSON");
  for (const prompt::Node* list : {&tree["sampling_params"], &tree["content_parts"]}) {
    for (const prompt::Node& each : *list) {
      if (each.key.empty() && each.kind == prompt::Kind::raw) return ambiguous("it has too many parts to be read");
      if (each.key == "extra_args" && !each.empty()) return not_allowed("sampling_params.extra_args", names_host);
      if (!each["uuid"].empty()) return not_allowed("a media part's uuid", names_state);
    }
    if (list->kind == prompt::Kind::raw) return ambiguous("it has too many parts to be read");
  }
  return std::nullopt;
}

// Most bodies show at a glance that they need no second reading.
std::optional<wire::Problem> refuse_nested(std::string_view body, const apis::Route& route) {
  if (route.api == prompt::Api::token_generate) return refuse_nested_in_token_generate(body);
  const bool stores = route.api == prompt::Api::responses || route.name == apis::stored_route.name ||
                      route.name == apis::count_tokens_route.name;
  constexpr auto signs = prompt::keys(R"("uuid")", R"(\u006)", R"(\u007)");
  if (!stores && std::ranges::none_of(signs, [body](auto sign) { return wire::contains(body, sign); })) {
    return std::nullopt;
  }
  constexpr auto lists = prompt::keys("messages", "input", "items", "tools");
  prompt::JsonTree tree;
  if (!tree.parse(body, prompt::join(lists, policy_members))) return ambiguous("it is not valid JSON");
  if (!tree["previous_response_id"].empty() && !tree["conversation"].empty()) {
    return ambiguous("it has both previous_response_id and conversation");
  }
  for (const std::string_view key : std::span(lists).first(stores ? lists.size() : 1)) {
    if (tree[key].kind == prompt::Kind::raw) return ambiguous(fmt::format("its {} cannot be read", key));
    for (const prompt::Node& item : tree[key]) {
      if (auto refusal = refuse_item(item)) return refusal;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<wire::Problem> refuse_headers(const net::Fields& fields) {
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const auto field = fields[index];
    for (const Forbidden& each : forbidden_headers) {
      if (net::equals_ignoring_case(field.name, each.name)) return not_allowed(each.name, each.effect);
    }
    constexpr std::string_view override_prefix = "x-override-";
    if (net::equals_ignoring_case(field.name.substr(0, override_prefix.size()), override_prefix)) {
      return not_allowed("an x-override- header", "SGLang reads in place of a field of the body");
    }
    // One of vLLM's KV connectors takes its peers' addresses from the request's id.
    if (net::equals_ignoring_case(field.name, "x-request-id") && wire::contains(field.value, "_addr_")) {
      return not_allowed("an x-request-id with \"_addr_\"", names_host);
    }
  }
  return std::nullopt;
}

Result<std::string_view, wire::Problem> check_body(std::string_view body, const apis::Route& route,
                                                   const config::Tenant& tenant) {
  std::vector<std::string> keys;
  std::string_view salt;
  std::optional<wire::Problem> refusal;
  const bool read = prompt::JsonTree().visit_members(body, [&](std::string_view key, std::string_view value) {
    if (key == salt_key) salt = value;
    refusal = refuse_member(key, keys.emplace_back(folded(key)), value, tenant);
    if (keys.size() > members_max) refusal = ambiguous(fmt::format("it has over {} keys", members_max));
    return !refusal;
  });
  if (!read) return refusal ? std::move(*refusal) : ambiguous("it is no JSON object in UTF-8");
  std::ranges::sort(keys);
  if (const auto twice = std::ranges::adjacent_find(keys); twice != keys.end()) {
    return ambiguous(fmt::format("it has the key \"{}\" twice", twice->substr(0, key_bytes_shown_max)));
  }
  refusal = refuse_nested(body, route);
  if (refusal) return std::move(*refusal);
  return salt;
}

std::optional<wire::Problem> refuse_form(const net::Fields& head, std::string_view body, const config::Tenant& tenant) {
  const auto fields = prompt::plain_form_fields(head.find("content-type").value_or(""), body);
  const auto is_model = [](const prompt::FormField& field) { return folded(field.name) == "model"; };
  std::size_t types = 0;
  for (std::size_t index = 0; index < head.size(); ++index)
    types += net::equals_ignoring_case(head[index].name, "content-type") ? 1 : 0;
  if (!fields || types != 1 || std::ranges::count_if(*fields, is_model) > 1) {
    return wire::Problem{400, "ambiguous_body",
                         "A tenant's form must be plain multipart/form-data that every engine reads alike: one model, "
                         "and no semicolon or quote in a file's name."};
  }
  for (const prompt::FormField& field : *fields) {
    if (auto refusal = refuse_member(field.name, folded(field.name), field.value, tenant)) return refusal;
    if (is_model(field) && field.value.data() != prompt::model_in_form(body).data()) return apis::unreadable_model();
  }
  return std::nullopt;
}

std::optional<wire::Problem> refuse_message(std::string_view text, const config::Tenant& tenant) {
  if (const auto checked = check_body(text, {}, tenant); !checked) return checked.error();
  constexpr auto places = prompt::keys("model", "session", "response");
  prompt::JsonTree tree;
  tree.parse(text, places);
  for (const std::string_view place : places) {
    for (const prompt::Node& node : std::span(&tree[place], tree[place].descendants + 1)) {
      if (node.kind == prompt::Kind::raw && node.text.starts_with('{'))
        return ambiguous("it has too many parts to be read");
      if (node.kind != prompt::Kind::string || folded(node.key) != "model") continue;
      const std::string model = prompt::unescaped(node.text);
      if (!config::may_use(&tenant, model)) return apis::model_out_of_reach(model, tenant);
    }
  }
  return std::nullopt;
}

}  // namespace warmroute::features
