#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "config/settings.hpp"
#include "pool/shared_answer.hpp"
#include "pool/status.hpp"

namespace warmroute::pool {

// A pool's answers, whole or still coming, by the digests of their requests. Any thread may call it.
class ResponseCache {
 public:
  using Key = std::array<unsigned char, 32>;

  struct Share {
    std::unique_ptr<SharedAnswer::Reader> reader;
    std::shared_ptr<SharedAnswer> to_write;  // set if there was no answer to join
  };

  [[nodiscard]] bool enabled() const { return bytes_max_.load(std::memory_order_relaxed) > 0; }
  // Any change to a pool may change its answers, so all are forgotten, those still coming too.
  void configure(const config::Pool& settings);

  // With `fresh`, a new answer takes the place of any other.
  Share join(const Key& key, bool fresh, const SharedAnswer::Wake& wake);
  // Makes room for more of an answer, at the cost of the oldest. False if it is too large to keep, or finds no room.
  bool charge(SharedAnswer& answer, std::uint64_t bytes);
  // A writer's last call is one of these two.
  void keep(const Key& key, SharedAnswer& answer, std::string_view last_bytes);
  void forget(const Key& key, const SharedAnswer& answer);

  void expire();
  [[nodiscard]] std::optional<ResponseCacheStatus> status() const;

 private:
  struct Kept {
    Key key;
    Time at;
  };

  struct Entry {
    std::shared_ptr<SharedAnswer> answer;
    std::optional<std::list<Kept>::iterator> kept;
  };

  using Entries = std::map<Key, Entry>;

  [[nodiscard]] std::uint64_t window_bytes() const;
  bool take_room(SharedAnswer& answer, std::uint64_t bytes);
  void erase(Entries::iterator entry);
  void erase_expired();

  const SharedAnswer::ByteCount bytes_ = std::make_shared<std::atomic<std::uint64_t>>(0);
  std::atomic<std::uint64_t> bytes_max_ = 0;
  mutable std::mutex mutex_;
  config::Pool settings_;
  Entries entries_;
  std::list<Kept> kept_;  // oldest first
  ResponseCacheStatus counts_;
};

}  // namespace warmroute::pool
