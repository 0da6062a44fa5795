#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "observe/histogram.hpp"
#include "runtime/directory.hpp"
#include "runtime/owners.hpp"

namespace warmroute::runtime {

// One of the things that an alias stands for.
struct Version {
  std::string label;  // as the settings name it: MODEL, POOL or POOL/MODEL
  std::string model;
  pool::Pool* pool = nullptr;  // of the same snapshot; null for whichever has the model
  double weight = 1;
};

struct Alias {
  std::vector<Version> versions;
  bool is_declared = true;  // else it is a model that pools with weights have in common
};

using Aliases = std::map<std::string, Alias, std::less<>>;

Aliases aliases_for(const config::Settings& settings, const Directory& directory);
bool has_idle_weight(const config::Pool& pool, const config::Settings& settings, const Aliases& aliases);

// How one version has fared.
struct VersionTally {
  std::uint64_t requests = 0;
  std::uint64_t errors = 0;  // those that another version made up for, too
  std::uint64_t conversations = 0;
  std::uint64_t checked_tokens = 0;  // prompt tokens of which a reply has told how many were cached
  std::uint64_t cached_tokens = 0;
  std::uint64_t estimated_tokens = 0;  // the rest
  std::uint64_t estimated_cached_tokens = 0;
  observe::Histogram first_token{observe::first_token_bounds};
  observe::Histogram duration{observe::duration_bounds};
};

// What outlasts a reload. Any thread may call it.
class AliasHistory {
 public:
  // By the hashes of their turns.
  Owners& conversations() { return conversations_; }

  void change(std::string_view alias, const Version& version, const auto& step) {
    const std::scoped_lock lock(mutex_);
    step(tallies_[key_of(alias, version)]);
  }
  [[nodiscard]] VersionTally tally(std::string_view alias, const Version& version) const;

 private:
  static Hash key_of(std::string_view alias, const Version& version) {
    return chain(hash_bytes(alias), hash_bytes(version.label));
  }

  Owners conversations_;
  mutable std::mutex mutex_;
  std::map<Hash, VersionTally> tallies_;
};

}  // namespace warmroute::runtime
