#include "lab/sim/builtins.hpp"

#include <array>
#include <cmath>

#include "base/random.hpp"
#include "lab/sim/generators.hpp"
#include "lab/sim/traffic.hpp"

namespace warmroute::sim {

// Draws the pieces of sessions.
class Author {
 public:
  Author(std::uint32_t replicas, std::uint64_t seed) : random_(seed), library_(random_.next()), replicas_(replicas) {}

  bool chance(double share) { return random_.uniform() < share; }
  std::uint32_t number(Range range) { return pick(random_.next(), range); }
  Duration wait(Duration mean) { return from_seconds(-to_seconds(mean) * std::log(1 - random_.uniform())); }

  Segment fresh(Range tokens) { return {.id = random_.next(), .tokens = number(tokens)}; }
  Turn turn(Range input, Range output) { return {.input = fresh(input), .output = fresh(output)}; }

  // The same text whenever the same `rank` is asked for.
  [[nodiscard]] Segment shared(std::uint64_t rank, Range tokens) const {
    const Hash id = chain(library_, rank);
    return {.id = id, .tokens = pick(id, tokens)};
  }

  std::uint64_t even_rank(std::uint32_t per_replica) { return random_.below(per_replica * replicas_); }

  // By Zipf's law with exponent 1: the sum of 1/k up to n is close to the logarithm of (n + 1/2) / 0.56.
  std::uint64_t zipf_rank(std::uint32_t per_replica) {
    constexpr double origin = 0.56;
    const double last = (per_replica * replicas_) + 0.5;
    return static_cast<std::uint64_t>(std::lround(origin * std::pow(last / origin, random_.uniform())));
  }

  std::vector<Turn> talk(Range turns, Range input, Range output, Duration mean_think_time) {
    std::vector<Turn> talk(number(turns));
    for (Turn& each : talk) {
      each = turn(input, output);
      each.delay = wait(mean_think_time);
    }
    return talk;
  }

 private:
  static std::uint32_t pick(std::uint64_t bits, Range range) {
    return range.min + static_cast<std::uint32_t>(bits % (range.max - range.min + 1));
  }

  Random random_;
  Hash library_;
  std::uint32_t replicas_;
};

namespace {

constexpr Range long_prefix{8192, 8192};
constexpr Range question{200, 1400};
constexpr Range short_question{50, 350};
constexpr Range answer{100, 350};
constexpr Range long_answer{200, 800};

Session agents(Author& author) {
  return {{author.shared(0, {12'000, 12'000})}, author.talk({10, 50}, {500, 1500}, {100, 500}, 15s)};
}

Session aws(Author& author) {
  return {{author.shared(author.even_rank(40), long_prefix)}, {author.turn(question, answer)}};
}

Session rag(Author& author) {
  return {{author.shared(author.zipf_rank(400), {4000, 10'000})}, {author.turn(short_question, long_answer)}};
}

Session hot(Author& author) { return {{author.shared(0, long_prefix)}, {author.turn(question, answer)}}; }

Session unshared(Author& author) { return {{}, {author.turn({500, 4500}, {200, 2000})}}; }

Session mixed(Author& author) {
  if (author.chance(0.25)) return {{}, {author.turn({8000, 10'000}, answer)}};
  return {{author.shared(author.even_rank(60), long_prefix)}, {author.turn(question, answer)}};
}

Session fanout(Author& author) {
  const Segment document = author.fresh({12'000, 12'000});
  Session session{.turns = author.talk({2, 16}, short_question, long_answer, 300ms)};
  for (Turn& turn : session.turns) turn.prompt = {document, turn.input};
  return session;
}

Session chat(Author& author) { return {{author.shared(0, {100, 100})}, {author.turn(short_question, {300, 1600})}}; }

Session tenants(Author& author) {
  return {{author.shared(author.zipf_rank(25), {2000, 10'000})}, author.talk({2, 8}, {50, 550}, {400, 1200}, 5s)};
}

// Long prompts among long replies, which is what a split fleet is for.
Session reports(Author& author) {
  if (author.chance(0.3)) return {{}, {author.turn({6000, 14'000}, answer)}};
  return {{author.shared(0, {100, 100})}, {author.turn(question, {600, 2000})}};
}

constexpr std::array all_builtins{
    Builtin{
        .name = "agents", .loop = Loop::closed, .slo_ttft = 5s, .requests_per_replica = 1800, .write_session = agents},
    Builtin{.name = "aws", .write_session = aws},
    Builtin{.name = "rag", .write_session = rag},
    Builtin{.name = "hot", .write_session = hot},
    Builtin{.name = "unshared", .write_session = unshared},
    Builtin{.name = "mixed", .write_session = mixed},
    Builtin{.name = "fanout", .write_session = fanout},
    Builtin{.name = "chat", .requests_per_replica = 1800, .write_session = chat},
    Builtin{.name = "tenants", .loop = Loop::closed, .requests_per_replica = 2100, .write_session = tenants},
    Builtin{.name = "reports", .write_session = reports}};

}  // namespace

std::span<const Builtin> builtins() { return all_builtins; }

Workload generate(const Builtin& builtin, std::uint32_t replicas, std::size_t requests, std::uint64_t seed) {
  Author author(replicas, seed);
  Workload workload{.loop = builtin.loop};
  for (std::size_t written = 0; written < requests; written += workload.sessions.back().turns.size()) {
    workload.sessions.push_back(builtin.write_session(author));
  }
  scatter_starts(workload, seed);
  return workload;
}

}  // namespace warmroute::sim
