#include "lab/sim/study.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "lab/sim/search.hpp"

namespace warmroute::sim {
namespace {

constexpr double usual_load = 0.8;
constexpr std::string_view split_prefix = "split-";

class Runner {
 public:
  Runner(const Traffic& traffic, const Study& study, const Progress& progress)
      : traffic_(traffic), study_(study), progress_(progress) {}

  Report run() && {
    for (const std::string& name : study_.policies) {
      const Scenario scenario = scenario_of(name, 0);
      const bool is_others = scenario.peer || scenario.limits.split.rule >= SplitRule::llm_d;
      report_.policies.push_back({.policy = name, .reimplementation = is_others});
    }
    if (study_.goodput || (!study_.requests_per_second && report_.crowd == 0)) {
      rough_rate_ = estimate_rate(traffic_.workload, study_.fleet.with(study_.fleet.replicas));
    }
    if (study_.goodput) for_each_policy(&Runner::add_goodput);
    report_.requests_per_second = study_.requests_per_second.value_or(default_rate());
    for_each_policy(&Runner::add_measurement);
    if (report_.crowd > 0) report_.requests_per_second = report_.policies.front().measurement.requests_per_second;
    if (study_.sizing) for_each_policy(&Runner::add_sizing);
    return std::move(report_);
  }

 private:
  void for_each_policy(void (Runner::*task)(PolicyResult&)) {
    std::atomic<std::size_t> next = 0;
    const auto work = [&] {
      for (std::size_t policy = next++; policy < report_.policies.size(); policy = next++) {
        (this->*task)(report_.policies[policy]);
        note_progress(1);
      }
    };
    std::vector<std::jthread> others;
    while (others.size() + 1 < std::min<std::size_t>(study_.threads, report_.policies.size()))
      others.emplace_back(work);
    work();
  }

  void note_progress(std::size_t tasks_ended) {
    const std::scoped_lock lock(mutex_);
    tasks_done_ += tasks_ended;
    progress_(tasks_done_, study_.policies.size() * (1 + (study_.goodput ? 1 : 0) + (study_.sizing ? 1 : 0)));
  }

  [[nodiscard]] Scenario scenario_of(std::string_view policy, std::uint32_t replicas) const {
    Scenario scenario = study_.scenario;
    scenario.replicas = study_.fleet.with(replicas);
    if (const auto* peer = std::ranges::find(peer_names, policy); peer != peer_names.end()) {
      scenario.peer = static_cast<Peer>(peer - peer_names.begin());
      scenario.limits.slo = {};  // they have no such thing
    } else if (policy.starts_with(split_prefix)) {
      const auto* rule = std::ranges::find(split_rule_names, policy.substr(split_prefix.size()));
      scenario.limits.split.rule = static_cast<SplitRule>(rule - split_rule_names.begin());
      const std::uint32_t share = replicas * study_.fleet.prefill_replicas / study_.fleet.replicas;
      scenario.prefill_replicas = replicas > 1 ? std::max(share, 1U) : 0;
    } else {
      scenario.policy.kind = static_cast<PolicyKind>(std::ranges::find(policy_names, policy) - policy_names.begin());
    }
    return scenario;
  }

  [[nodiscard]] double default_rate() const {
    double best = 0;
    for (const PolicyResult& result : report_.policies) {
      if (result.goodput) best = std::max(best, result.goodput->offered_per_second);
    }
    return best > 0 ? usual_load * best : rough_rate_;
  }

  double trial(std::string_view policy, double rate, std::uint32_t replicas) {
    Scenario scenario = scenario_of(policy, replicas);
    scenario.changes.clear();
    const double share = attainment(traffic_, rate, scenario, study_.slo);
    note_progress(0);
    return share;
  }

  void add_goodput(PolicyResult& result) {
    Goodput goodput =
        find_goodput(rough_rate_, [&](double rate) { return trial(result.policy, rate, report_.replicas); });
    if (traffic_.workload.loop == Loop::closed && goodput.offered_per_second > 0) {
      Scenario scenario = scenario_of(result.policy, report_.replicas);
      scenario.changes.clear();
      const auto records = simulate(traffic_, goodput.offered_per_second, scenario);
      goodput.requests_per_second =
          measure(records, traffic_.warm_up_requests, study_.slo, report_.replicas).requests_per_second;
    }
    result.goodput = std::move(goodput);
  }

  void add_sizing(PolicyResult& result) {
    result.sizing = find_fewest_replicas(report_.replicas, [&](std::uint32_t replicas) {
      return trial(result.policy, report_.requests_per_second, replicas);
    });
  }

  void add_measurement(PolicyResult& result) {
    const auto records = simulate(traffic_, report_.requests_per_second, scenario_of(result.policy, report_.replicas));
    result.measurement = measure(records, traffic_.warm_up_requests, study_.slo, report_.replicas);
    // In a closed loop, the order of the requests depends a little on the policy.
    const double ceiling = ceiling_hit_rate(traffic_.workload, records, traffic_.warm_up_requests);
    if (&result == &report_.policies.front()) {
      report_.pooled_hit_rate = pooled_hit_rate(traffic_.workload, records, traffic_.warm_up_requests,
                                                study_.fleet.engine.cache_tokens * report_.replicas);
    }
    const std::scoped_lock lock(mutex_);
    report_.ceiling_hit_rate = std::max(report_.ceiling_hit_rate, ceiling);
  }

  const Traffic& traffic_;
  const Study& study_;
  const Progress& progress_;
  Report report_{.source = "simulator",
                 .replicas = study_.fleet.replicas,
                 .slow_replicas = study_.fleet.slow_replicas,
                 .prefill_replicas = study_.fleet.prefill_replicas,
                 .crowd = traffic_.workload.crowd.sessions,
                 .slo = study_.slo,
                 .seed = study_.scenario.seed};
  double rough_rate_ = 0;
  std::mutex mutex_;
  std::size_t tasks_done_ = 0;
};

}  // namespace

std::vector<EngineSettings> FleetShape::with(std::uint32_t count) const {
  std::vector<EngineSettings> fleet(count, engine);
  for (EngineSettings& slow : std::span(fleet).last(count * slow_replicas / replicas)) slow.speed /= 2;
  return fleet;
}

std::vector<std::string> simulated_policies() {
  std::vector<std::string> names(policy_names.begin(), policy_names.end());
  names.insert(names.end(), peer_names.begin(), peer_names.end());
  return names;
}

std::vector<std::string> split_policies() {
  std::vector<std::string> names;
  names.reserve(split_rule_names.size());
  for (const std::string_view rule : split_rule_names) names.push_back(std::string(split_prefix).append(rule));
  return names;
}

Report run_study(const Traffic& traffic, const Study& study, const Progress& progress) {
  return Runner(traffic, study, progress).run();
}

}  // namespace warmroute::sim
