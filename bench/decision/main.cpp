// Times every call to a Router while its index fills, stays full, and has its replicas replaced. Prints JSON.

#include <algorithm>
#include <chrono>
#include <ctime>
#include <deque>
#include <exception>
#include <iostream>
#include <map>
#include <optional>
#include <stdexcept>

#include "core/router.hpp"
#include "prompts.hpp"

namespace warmroute::bench {
namespace {

constexpr std::size_t in_flight_each = 8;
constexpr std::size_t conversations_each = 32;
constexpr double requests_per_s_each = 2;
constexpr double full_share = 0.999;  // eviction keeps the index a few nodes under its budget
constexpr std::size_t replacements = 24;
constexpr std::uint32_t reply_tokens = 200;

struct Plan {
  std::size_t replicas;
  std::size_t index_bytes;
  std::size_t requests;  // with the index full, and as many again with replicas changing
};

struct Pass {
  std::map<std::string_view, std::vector<double>> calls_us;  // by the kind of call
  std::vector<double> full_submits_us;
  std::size_t index_bytes_min = SIZE_MAX;  // during those
  std::size_t held_bytes = 0;              // of their prompts, on the replicas chosen
};

double thread_cpu_us() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (static_cast<double>(now.tv_sec) * 1e6) + (static_cast<double>(now.tv_nsec) / 1e3);
}

class Driver {
 public:
  explicit Driver(const Plan& plan)
      : plan_(plan),
        router_(core::make_policy({}, 1), {.index_bytes_max = plan.index_bytes}),
        prompts_(plan.replicas * conversations_each) {}

  Pass run() && {
    for (std::size_t count = 0; count < plan_.replicas; ++count) add_replica();
    fill();
    for (std::size_t count = 0; count < plan_.requests; ++count) {
      pass_.index_bytes_min = std::min(pass_.index_bytes_min, router_.index().size_bytes());
      pass_.held_bytes += std::size_t{step().expected_cached_tokens} * nominal_bytes_per_token;
      pass_.full_submits_us.push_back(pass_.calls_us["submit"].back());
    }
    for (std::size_t round = 0; round < replacements; ++round) {
      disturb(round);
      for (std::size_t count = 0; count < plan_.requests / replacements; ++count) step();
    }
    return std::move(pass_);
  }

 private:
  struct Running {
    core::Ticket ticket;
    Usage usage;
  };

  // The thread's clock leaves out time spent descheduled, but reading it is a system call. The wall clock, read inside
  // it, leaves that call out. Each errs only upwards, so the lesser counts.
  template <class Call>
  void timed(std::string_view name, const Call& call) {
    const double cpu_before_us = thread_cpu_us();
    const auto before = std::chrono::steady_clock::now();
    call();
    const std::chrono::duration<double, std::micro> wall = std::chrono::steady_clock::now() - before;
    const double cpu_us = thread_cpu_us() - cpu_before_us;
    pass_.calls_us[name].push_back(std::min(wall.count(), cpu_us));
  }

  // Together the caches hold more text than the index can describe, so its budget is what limits it.
  [[nodiscard]] EngineReport report() const {
    const std::uint64_t fleet_bytes = 2 * plan_.index_bytes / sizeof(Block) * Prompts::block_bytes;
    return {.cache_tokens = fleet_bytes / nominal_bytes_per_token / plan_.replicas, .page_tokens = 16};
  }

  void add_replica() {
    const std::string identity = "replica-" + std::to_string(replicas_added_++);
    core::ReplicaId id = 0;
    timed("add_replica", [&] { id = router_.add_replica(identity); });
    timed("observe_models", [&] { router_.observe_models(id, {"bench"}); });
    timed("observe", [&] { router_.observe(id, report(), now_); });
    timed("observe", [&] { router_.observe(id, core::Probe::passed, now_); });
  }

  void fill() {
    const std::size_t requests_max = plan_.index_bytes / 100;
    const auto full_bytes = static_cast<std::size_t>(full_share * static_cast<double>(plan_.index_bytes));
    for (std::size_t count = 0; router_.index().size_bytes() < full_bytes; ++count) {
      if (count == requests_max) throw std::runtime_error("the index never filled its budget");
      step();
    }
  }

  // One request arrives, one gets its first token and one ends.
  core::Grant step() {
    now_ += from_seconds(1 / (requests_per_s_each * static_cast<double>(plan_.replicas)));
    const Fingerprint& prompt = prompts_.next();
    core::Admission admission;
    timed("submit", [&] { admission = router_.submit(prompt, now_); });
    if (!admission.grant) throw std::runtime_error("a request got no replica");
    running_.push_back({.ticket = admission.ticket,
                        .usage = {.prompt_tokens = prompt.size_bytes / nominal_bytes_per_token,
                                  .cached_tokens = admission.grant->expected_cached_tokens,
                                  .output_tokens = reply_tokens}});
    if (const std::size_t prefilling = plan_.replicas / 2; running_.size() > prefilling) {
      timed("first_token", [&] { router_.first_token(running_[running_.size() - 1 - prefilling].ticket, now_); });
    }
    if (running_.size() > in_flight_each * plan_.replicas) {
      const Running& oldest = running_.front();
      timed("finish", [&] { router_.finish(oldest.ticket, core::Outcome::served, oldest.usage, now_); });
      running_.pop_front();
    }
    return *admission.grant;
  }

  // A request fails over, one replica restarts and another is replaced.
  void disturb(std::size_t round) {
    const auto pick = [&](Hash draw) { return router_.fleet().active()[draw % router_.fleet().active().size()]; };
    const core::ReplicaId restarted = pick(chain(round, 1));
    const core::ReplicaId replaced = pick(chain(round, 2));
    timed("retry", [&] { router_.retry(running_.back().ticket, core::Outcome::broken, now_); });
    timed("observe", [&] { router_.observe(restarted, core::Probe::unreachable, now_); });
    timed("observe", [&] { router_.observe(restarted, core::Probe::passed, now_); });
    timed("observe", [&] { router_.observe(restarted, report(), now_); });
    timed("set_membership", [&] { router_.set_membership(replaced, core::Replica::Membership::removed); });
    add_replica();
  }

  Plan plan_;
  core::Router router_;
  Prompts prompts_;
  std::deque<Running> running_;
  std::size_t replicas_added_ = 0;
  Time now_{};
  Pass pass_;
};

// Both passes make the same calls. The router's own stalls recur in the same place, and the machine's do not.
void print_calls(const Pass& first, const Pass& second) {
  const char* separator = "";
  for (const auto& [name, times_us] : first.calls_us) {
    const auto& again_us = second.calls_us.at(name);
    if (again_us.size() != times_us.size()) throw std::runtime_error("the two passes made different calls");
    double longest_us = 0;
    for (std::size_t call = 0; call < times_us.size(); ++call) {
      longest_us = std::max(longest_us, std::min(times_us[call], again_us[call]));
    }
    std::cout << std::exchange(separator, ",") << R"({"call":")" << name << R"(","count":)" << times_us.size()
              << R"(,"longest_us":)" << longest_us << R"(,"longest_once_us":)"
              << std::max(std::ranges::max(times_us), std::ranges::max(again_us)) << '}';
  }
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() != 3) throw std::invalid_argument("usage: bench_decision REPLICAS INDEX_BYTES REQUESTS");
  const Plan plan{.replicas = std::stoul(arguments[0]),
                  .index_bytes = std::stoul(arguments[1]),
                  .requests = std::stoul(arguments[2])};
  if (plan.replicas == 0 || plan.index_bytes == 0 || plan.requests == 0) {
    throw std::invalid_argument("each argument must be 1 or more");
  }
  const Pass first = Driver(plan).run();
  const Pass second = Driver(plan).run();

  std::vector<double> submits_us = first.full_submits_us;
  submits_us.insert(submits_us.end(), second.full_submits_us.begin(), second.full_submits_us.end());
  std::ranges::sort(submits_us);
  std::cout << std::fixed << R"({"median_us":)" << submits_us[submits_us.size() / 2] << R"(,"p99_us":)"
            << submits_us[submits_us.size() * 99 / 100] << R"(,"index_bytes":)" << first.index_bytes_min
            << R"(,"held_bytes":)" << first.held_bytes << R"(,"calls":[)";
  print_calls(first, second);
  std::cout << "]}\n";
}

}  // namespace
}  // namespace warmroute::bench

int main(int argc, char** argv) try {
  warmroute::bench::run({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
