#pragma once

#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

#include "pool/backend.hpp"

namespace warmroute::pool {

// What the status says is wrong with a pool and its replicas. Any thread may call it.
class Warnings {
 public:
  using Messages = std::map<std::string, std::string>;  // by code

  explicit Warnings(std::string pool) : pool_(std::move(pool)) {}

  // An empty message withdraws the warning. Changes are logged.
  void set(const std::string& code, const std::string& message);
  void set(const Backend& backend, const std::string& code, const std::string& message);

  [[nodiscard]] Messages of_pool() const;
  [[nodiscard]] Messages of(const Backend& backend) const;

  // Only a backend that is followed gets warnings. It takes on those of the one that it replaces, which may be null.
  void follow(const Backend& backend, const Backend* replaced);
  void drop(const Backend& backend);

 private:
  const std::string pool_;
  mutable std::mutex mutex_;
  Messages own_;
  std::unordered_map<const Backend*, Messages> replicas_;
};

}  // namespace warmroute::pool
