#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "pool/scheduler.hpp"

namespace warmroute::pool {

// Which of a pool's replicas has which models and adapters. Any thread may call it.
class Models {
 public:
  explicit Models(Scheduler& scheduler) : scheduler_(scheduler) {}

  // False if nothing has changed.
  bool observe(const Backend& backend, const ModelList& models);
  void observe_loaded(const Backend& backend, std::optional<std::vector<std::string>> models);

  [[nodiscard]] ReplicaListing of(const Backend& backend) const;
  [[nodiscard]] std::vector<ReplicaListing> of_all() const;
  [[nodiscard]] bool are_listed() const;
  // Those in use whose replicas are all overloaded or unusable.
  [[nodiscard]] std::vector<std::string> scarce_adapters() const;
  // For each base model that it may belong to, the idlest replica that lacks the adapter and might find it.
  [[nodiscard]] std::vector<std::shared_ptr<const Backend>> resolvers_of(std::string_view adapter) const;

 private:
  Scheduler& scheduler_;
};

}  // namespace warmroute::pool
