#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "runtime/runtime.hpp"

namespace warmroute::envoy {

// Envoy takes only IP:PORT, so a thread of its own keeps looking up the backends that are given by name.
// Any thread may call it, and none is blocked.
class Addresses {
 public:
  // Returns once the names have been looked up, or a second has passed.
  explicit Addresses(const runtime::Runtime& runtime);
  Addresses(const Addresses&) = delete;
  Addresses& operator=(const Addresses&) = delete;
  ~Addresses();

  // Without a host if the name is not found, and nothing if its first look-up has not ended.
  [[nodiscard]] std::optional<HostPort> of(const pool::Backend& backend);

  // The sorted keys of the pool's replicas at these places, each of which is IP:PORT or a bare IP.
  [[nodiscard]] std::vector<Hash> keys_at(const pool::Pool& pool, std::span<const std::string> places);

 private:
  using Table = std::map<std::string, std::string>;  // empty for a name that is not found

  void keep_looking_up();
  [[nodiscard]] Table look_up_all(const Table& before) const;

  const runtime::Runtime& runtime_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Table by_name_;  // only the thread writes it
  bool wanted_ = true;
  bool looked_up_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace warmroute::envoy
