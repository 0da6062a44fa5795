#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "pool/accounts.hpp"
#include "prompt/reader.hpp"
#include "warming/warmer.hpp"

namespace warmroute::pool {

// A pool's Warmer with the real clock, and the bodies in which it looks for prefixes. Any thread may call it, unless a
// comment says otherwise.
class Warming {
 public:
  // Also about as much as one tick reads, which bounds the control thread's time.
  static constexpr std::size_t sample_bytes_max = std::size_t{1} << 20U;

  Warming(Scheduler& scheduler, Accounts& accounts) : scheduler_(scheduler), accounts_(accounts) {}

  // One thread at a time. Returns what is wrong with the prefixes that it left out.
  std::string configure(const std::vector<std::string>& declared, bool automatic, std::size_t text_bytes_max);
  void set_models(std::shared_ptr<const prompt::Models> models);
  // For when another gateway does the warming.
  void set_standby(bool standby);
  std::optional<std::uint64_t> declare(const warming::SharedRequest& request);
  bool withdraw(std::uint64_t id);
  void suspect_restart(core::ReplicaId replica);

  // Copies the body of a request whose lease wants the prefix up to `end`.
  void offer(prompt::Api api, std::string_view body, Block end, core::Ticket ticket);
  // Its first attempt has ended. Only the text of one that was served is ever sent again.
  void settle(core::Ticket ticket, bool served);

  [[nodiscard]] bool in_use() const;
  // Also reads the bodies on offer, so it is not for a worker thread.
  std::vector<warming::Order> plan();
  void finish(const warming::Order& order, core::Outcome outcome, const Usage& usage);
  // Names the prefixes under which engines broke. Empty if there are none.
  [[nodiscard]] std::string alarm() const;

 private:
  struct Sample {
    prompt::Api api;
    std::string body;
    Block end;
  };

  std::optional<Sample> take_sample();
  [[nodiscard]] std::shared_ptr<const prompt::Models> models() const;

  Scheduler& scheduler_;
  Accounts& accounts_;
  mutable std::mutex mutex_;  // for the rest
  std::shared_ptr<const prompt::Models> models_ = std::make_shared<prompt::Models>();
  std::map<core::Ticket, Sample> offered_;  // of requests that have not ended
  std::deque<Sample> samples_;
  std::size_t sample_bytes_ = 0;  // of both
};

}  // namespace warmroute::pool
