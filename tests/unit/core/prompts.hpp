#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "core/router.hpp"

namespace warmroute::core {

// Text known by a number. Equal parts after equal parts give equal blocks.
struct Part {
  std::uint64_t id = 0;
  std::uint32_t tokens = 0;
};

inline Fingerprint prompt_of(const std::vector<Part>& parts, std::string model = "m") {
  constexpr std::uint32_t block_tokens = 64;
  Fingerprint prompt{.model = std::move(model), .stream = true};
  Hash hash = hash_bytes(prompt.model);
  for (const Part part : parts) {
    for (std::uint32_t done = 0; done < part.tokens; done += block_tokens) {
      hash = chain(hash, part.id);
      prompt.size_bytes += std::min(block_tokens, part.tokens - done) * nominal_bytes_per_token;
      prompt.blocks.push_back({.hash = hash, .end_bytes = prompt.size_bytes});
    }
  }
  prompt.body_bytes = prompt.size_bytes;
  prompt.head_hash = parts.empty() ? 0 : scramble(parts.front().id + 1);
  return prompt;
}

// A Router with healthy replicas and a clock that the test moves.
struct Bench {
  explicit Bench(std::uint32_t replicas, PolicySettings policy = {}, RouterLimits limits = {})
      : router(make_policy(policy, 1), limits) {
    for (std::uint32_t count = 0; count < replicas; ++count) add();
  }

  ReplicaId add() {
    const ReplicaId id = router.add_replica(std::to_string(added++));
    router.observe(id, Probe::passed, now);
    return id;
  }

  Admission start(const Fingerprint& prompt) { return router.submit(prompt, now += 1ms); }

  // Sends a request and sees it served.
  Grant serve(const Fingerprint& prompt, std::optional<std::uint32_t> cached_tokens = std::nullopt) {
    const Admission admission = start(prompt);
    finish(admission.ticket, prompt, cached_tokens);
    return admission.grant.value();
  }

  void finish(Ticket ticket, const Fingerprint& prompt, std::optional<std::uint32_t> cached_tokens = std::nullopt) {
    router.first_token(ticket, now += 100ms);
    const Usage usage{.prompt_tokens = prompt.size_bytes / nominal_bytes_per_token, .cached_tokens = cached_tokens};
    router.finish(ticket, Outcome::served, usage, now += 100ms);
  }

  Router router;
  Time now{1h};
  std::uint32_t added = 0;
};

}  // namespace warmroute::core
