#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/result.hpp"
#include "lab/emulator/settings.hpp"

namespace warmroute::net {
class Loop;
}

namespace warmroute::emulator {

// Emulated replicas, each with its own port and cache. They share one thread and serve until this is destroyed.
class Fleet {
 public:
  // Takes consecutive ports from `first`, or any free ones if its port is 0. So do KV events and their replay.
  static Result<Fleet> start(const Settings& settings, const HostPort& first, std::uint32_t replicas);

  Fleet(Fleet&&) noexcept;
  ~Fleet();

  [[nodiscard]] const std::vector<Url>& urls() const { return urls_; }
  // Where each replica publishes KV events, in words; empty if none does.
  [[nodiscard]] const std::vector<std::string>& feeds() const { return feeds_; }

 private:
  Fleet();

  std::unique_ptr<net::Loop> loop_;
  std::vector<Url> urls_;
  std::vector<std::string> feeds_;
};

}  // namespace warmroute::emulator
