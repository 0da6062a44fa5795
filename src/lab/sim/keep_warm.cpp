#include "lab/sim/keep_warm.hpp"

#include <algorithm>

#include "lab/sim/workload.hpp"

namespace warmroute::sim {

void KeepWarm::note(const Fingerprint& prompt, const std::vector<Chunk>& chunks, Time now) {
  const auto end = warmer_.note(prompt, now);
  if (!end) return;
  std::vector<Chunk> head;
  for (std::uint32_t bytes = 0; bytes < end->end_bytes; bytes += head.back().tokens * nominal_bytes_per_token) {
    head.push_back(chunks[head.size()]);
  }
  // As over HTTP: a short user turn, and one token of output.
  head.push_back({.hash = chain(head.back().hash, 1), .tokens = 8});
  head.push_back({.hash = chain(head.back().hash, 1), .tokens = 1});
  warming::Request request{.prompt = fingerprint_of(head, 0)};
  request.prompt.stream = false;
  request.prefix.assign(prompt.blocks.begin(), std::ranges::find(prompt.blocks, *end) + 1);
  warmer_.supply(std::make_shared<const warming::Request>(std::move(request)));
  chunks_[end->hash] = std::move(head);
}

std::vector<KeepWarm::Dispatch> KeepWarm::plan(Time now) {
  std::vector<Dispatch> dispatches;
  for (const warming::Order& order : warmer_.plan(now)) {
    const std::vector<Chunk>& chunks = chunks_.at(order.request->prefix.back().hash);
    const Job job{.id = first_job + order.ticket, .chunks = chunks, .prompt_tokens = tokens_in(chunks) - 1};
    dispatches.push_back({.replica = order.replica, .job = job});
    open_[job.id] = {.order = order, .prompt_tokens = job.prompt_tokens};
  }
  return dispatches;
}

std::uint32_t KeepWarm::read(const JobEvent& event, bool reply_usage, Time now) {
  if (event.kind == JobEvent::Kind::first_token) {
    open_.at(event.job).cached_tokens = event.cached_tokens;
    return 0;
  }
  const Open open = open_.extract(event.job).mapped();
  const bool served = event.kind == JobEvent::Kind::finished;
  const Usage usage{.prompt_tokens = open.prompt_tokens, .cached_tokens = open.cached_tokens, .output_tokens = 1};
  warmer_.finish(open.order, served, served && reply_usage ? usage : Usage{}, now);
  return served ? open.prompt_tokens - open.cached_tokens : 0;
}

}  // namespace warmroute::sim
