#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/kept/records.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::runtime {

// Drains, as orders to every gateway that shares records. Each gateway keeps telling the others which of them it has
// carried out to the last request. Any thread may call it.
class Drains {
 public:
  static constexpr std::string_view report_prefix = "gateway/";

  Drains(const Runtime& runtime, Records& records, const std::string& run);

  // False if the replica has been removed.
  bool order(pool::Pool& pool, const pool::Backend& backend, bool draining);
  // For an engine that has just been added: a drain from its last stay is over.
  void lift(pool::Pool& pool, const Url& url);
  // Carries out the orders, and reports. Call it several times a second.
  void follow();
  // The last report: nobody needs to wait for this gateway any more.
  void sign_off();

  // The other gateways that may still use a drained replica. Nothing while they cannot be heard.
  [[nodiscard]] std::optional<std::uint32_t> gateways_pending(const pool::Pool& pool,
                                                              const pool::Backend& backend) const;
  [[nodiscard]] const std::string& report_key() const { return report_key_; }

 private:
  // Returns whether the replica is drained and idle here, or not here at all.
  bool carry_out(const Record& order, const Snapshot& snapshot, std::string& report);
  // Of the gateways that are alive.
  [[nodiscard]] std::uint32_t others_that(const std::function<bool(const std::string& report)>& holds) const;

  const Runtime& runtime_;
  Records& records_;
  const std::string report_key_;
  std::mutex mutex_;
  std::map<std::string, std::uint64_t> carried_out_;  // stamps of drains, by key
  std::string report_;
  Time reported_at_;
};

}  // namespace warmroute::runtime
