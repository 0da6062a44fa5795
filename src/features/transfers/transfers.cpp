#include "features/transfers/transfers.hpp"

#include "prompt/options.hpp"

namespace warmroute::features {
namespace {

constexpr auto peer_members =
    prompt::keys("kv_transfer_params", "bootstrap_host", "bootstrap_port", "bootstrap_room", "disagg_prefill_dp_rank");
constexpr auto peer_headers =
    prompt::keys("x-prefiller-host-port", "x-prefiller-url", "x-kv-cache-source-host-port", "x-override-bootstrap-host",
                 "x-override-bootstrap-port", "x-override-bootstrap-room", "x-override-disagg-prefill-dp-rank");
constexpr auto transfer_keys =
    prompt::join(peer_members, prompt::keys("messages", "prompt", "text", "input_ids", "background", "sampling_params",
                                            "vllm_xargs", "prompt_logprobs", "echo", "logprobs", "use_beam_search"));

bool names_peer(const prompt::JsonTree& body, const net::Fields& fields) {
  // vLLM reads its parameters from two more places.
  const bool has_nested =
      !body["vllm_xargs"][peer_members[0]].empty() || !body["sampling_params"]["extra_args"][peer_members[0]].empty();
  return has_nested || std::ranges::any_of(peer_members, [&](std::string_view key) { return !body[key].empty(); }) ||
         std::ranges::any_of(peer_headers, [&](std::string_view name) { return fields.find(name).has_value(); });
}

std::size_t batch_of(const prompt::JsonTree& body) {
  std::size_t prompts = 0;
  for (const std::string_view key : {"prompt", "text", "input_ids"}) {
    const prompt::Node& list = body[key];
    if (list.kind == prompt::Kind::raw) prompts += std::max<std::ptrdiff_t>(std::ranges::count(list.text, '[') - 1, 0);
    if (list.kind != prompt::Kind::array) continue;
    for (const prompt::Node& item : list) prompts += item.kind == prompt::Kind::atom ? 0 : 1;
  }
  return prompts;
}

}  // namespace

TransferTerms transfer_terms(const Request& request, std::string_view body) {
  using prompt::Api;
  prompt::JsonTree tree;
  const bool is_read = tree.parse(body, transfer_keys);
  if (names_peer(tree, request.call->request().fields)) return {.refusal = core::Refusal::names_peer};
  const apis::Route& route = request.call->route();
  if (!is_read && apis::looks_like_json(body)) return {.refusal = core::Refusal::unreadable};
  if (!is_read || !route.generates() || prompt::is_set(tree["background"])) return {};
  const bool is_openai = route.api == Api::chat || route.api == Api::completions || route.api == Api::responses;
  const std::size_t batch = batch_of(tree);
  // One handover serves one sequence, and holds no log-probabilities of its prompt.
  const bool is_one_sequence = batch <= 1 && (request.prompt.choices == 1 || route.api == Api::responses);
  return {.may_split = (is_openai || route.api == Api::messages) && is_one_sequence && request.prompt.continues == 0 &&
                       !prompt::may_skip_cache(tree),
          .may_split_rooms = is_openai || route.api == Api::generate,
          .batch = batch};
}

}  // namespace warmroute::features
