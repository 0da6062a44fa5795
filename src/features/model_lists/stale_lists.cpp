#include "features/model_lists/model_lists.hpp"

#include <algorithm>

namespace warmroute::features {
namespace {

constexpr Duration round_poll = 10ms;
constexpr Duration round_wait_max = 25s;

Task<> await_round(Request& request, std::string adapter) {
  runtime::ListRounds& rounds = request.worker.runtime().list_rounds();
  const std::uint64_t round = rounds.ask(adapter);
  const Time deadline = Clock::now() + round_wait_max;
  while (!rounds.is_answered(round, adapter) && !request.waits.is_cut_off && !request.waits.client_left &&
         Clock::now() < deadline) {
    co_await net::sleep_for(round_poll);
  }
}

}  // namespace

Task<bool> look_for_model(Request& request) {
  const std::string model = request.prompt.model;
  const bool is_missing = request.report.error_code == "model_not_found" || request.report.error_code == "no_replica";
  const bool may_exist = !model.empty() && model.size() <= wire::model_name_bytes_max;
  if (!is_missing || !may_exist || !config::may_use(request.caller.tenant, model)) co_return false;
  if (request.snapshot->directory.models().empty() || request.snapshot->directory.lists(model)) co_return false;
  // Finding an adapter takes an engine's memory, and is done with the gateway's key.
  std::string adapter = request.caller.closed.pools.empty() ? model : std::string();
  co_await await_round(request, std::move(adapter));
  const auto latest = request.worker.snapshot();
  if (latest->settings != request.snapshot->settings || !latest->directory.lists(model)) co_return false;
  request.report.problem = nullptr;
  request.report.error_code.clear();
  const auto earlier = std::exchange(request.snapshot, latest);  // the old call refers to it
  request.make_call();
  co_return true;
}

bool may_have_dropped_model(const Request& request, unsigned status) {
  if ((status != 400 && status != 404) || request.call->route().api == prompt::Api::other) return false;
  const auto replicas = request.snapshot->directory.replicas_of(request.lease().pool());
  const auto replica = std::ranges::find(replicas, request.lease().backend()->key(), &runtime::ListedReplica::key);
  if (replica == replicas.end() || !replica->lists(request.prompt.model)) return false;
  // vLLM answers 404, and SGLang 400, where the first model is the base.
  if (status == 404) return replica->names.size() > 1;
  const prompt::Models& traits = *request.snapshot->directory.traits();
  return traits[replica->names.front()].cache_name != traits[request.prompt.model].cache_name;
}

Task<> await_fresh_lists(Request& request) { co_await await_round(request, std::string()); }

}  // namespace warmroute::features
