#include "lab/sim/generators.hpp"

#include <cmath>

#include "base/random.hpp"

namespace warmroute::sim {
namespace {

std::uint32_t draw(Random& random, Range range) {
  return range.min + static_cast<std::uint32_t>(random.below(std::uint64_t{range.max} - range.min + 1));
}

Duration draw_wait(Random& random, double mean_seconds) {
  return from_seconds(-mean_seconds * std::log(1 - random.uniform()));
}

Turn draw_turn(Random& random, Range input_tokens, Range output_tokens, Duration delay) {
  return {.input = {.id = random.next(), .tokens = draw(random, input_tokens)},
          .output = {.id = random.next(), .tokens = draw(random, output_tokens)},
          .delay = delay};
}

}  // namespace

Workload generate(const SharedPrefixes& shape, std::uint64_t seed) {
  Random random(seed);
  const std::uint64_t first_prefix = random.next();
  Workload workload{.sessions = std::vector<Session>(shape.requests), .loop = Loop::open};
  Duration arrival{};
  for (Session& session : workload.sessions) {
    arrival += draw_wait(random, 1 / shape.requests_per_second);
    session.preamble = {{.id = first_prefix + random.below(shape.prefixes), .tokens = shape.prefix_tokens}};
    session.turns = {draw_turn(random, shape.input_tokens, shape.output_tokens, arrival)};
  }
  return workload;
}

Workload generate(const Conversations& shape, std::uint64_t seed) {
  Random random(seed);
  const Segment preamble{.id = random.next(), .tokens = shape.preamble_tokens};
  Workload workload{.sessions = std::vector<Session>(shape.conversations), .loop = Loop::closed};
  for (Session& session : workload.sessions) {
    session.preamble = {preamble};
    session.turns.resize(draw(random, shape.turns));
    Duration delay = from_seconds(random.uniform() * to_seconds(shape.ramp));
    for (Turn& turn : session.turns) {
      turn = draw_turn(random, shape.input_tokens, shape.output_tokens, delay);
      delay = draw_wait(random, to_seconds(shape.mean_think_time));
    }
  }
  return workload;
}

}  // namespace warmroute::sim
