#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "runtime/kept/newcomer.hpp"
#include "runtime/kept/records.hpp"
#include "runtime/roster.hpp"

namespace warmroute::runtime {

// Replicas that have registered themselves, with any gateway that shares records, for as long as they renew their
// leases. Any thread may call it.
class Registrations {
 public:
  struct Granted {
    std::string name;  // or that of its first rank
    bool is_renewal = false;
  };

  Registrations(Runtime& runtime, Roster& roster, Records& records)
      : runtime_(runtime), roster_(roster), records_(records) {}

  // The newcomer has a lease.
  Result<Granted> grant(Newcomer newcomer);
  // Whether that has removed it: it had a lease, and the settings do not list it.
  bool end(const Url& url);
  // Adds the replicas that have registered elsewhere, and removes those whose leases are over. Call it several times
  // a second.
  void follow();

  [[nodiscard]] std::optional<Duration> time_left(const Url& url) const;

 private:
  struct Lease {
    Newcomer newcomer;
    std::uint64_t stamp = 0;
    std::uint64_t ends_at = 0;   // as unix_milliseconds()
    std::string trouble;         // why it is not in the roster
    std::uint64_t tried_in = 0;  // the runtime's version
  };

  Result<std::string> admit(const std::string& key, const Newcomer& newcomer);
  void hear(const Record& record);
  bool dismiss(const std::string& key, std::string_view cause);

  Runtime& runtime_;
  Roster& roster_;
  Records& records_;
  mutable std::mutex mutex_;
  std::map<std::string, Lease> leases_;  // by key
};

}  // namespace warmroute::runtime
