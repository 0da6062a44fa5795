#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "request/request.hpp"

// For when the probed model lists will not do: they are old, an engine hides its own, or finds adapters on demand.
namespace warmroute::features {

// For a request that has been given no pool. True if its model has turned up, and it may begin again in a new snapshot.
Task<bool> look_for_model(Request& request);

// Whether a replica's refusal may mean that it has dropped an adapter, or one model of several.
bool may_have_dropped_model(const Request& request, unsigned status);
// So that the next attempt goes where the model is now.
Task<> await_fresh_lists(Request& request);

// A new connection may lead to a new process with another model. Whether probes could have missed that.
bool may_have_changed(const Request& request);
// Asks the leased replica. False only if its list shows that another model would answer.
Task<bool> still_serves(const Request& request);

// Finds a request's model in a pool whose engines show their lists only to clients' keys. The client's credentials go
// only to the replica that the request has been given, once at most, and are not kept.
class ListSearch {
 public:
  enum class Verdict : std::uint8_t { send, look_elsewhere };

  // Null if the request has no need of one there.
  static std::unique_ptr<ListSearch> begin(Request& request, const pool::Pool& pool);

  ListSearch(Request& request, const pool::Pool& pool);

  [[nodiscard]] bool is_for(const pool::Pool& pool, std::string_view model) const {
    return &pool == pool_ && hash_bytes(model) == name_;
  }
  [[nodiscard]] bool is_exhausted() const { return steps_ > (2 * asked_.size()) + 2; }
  // Keeps the prompt to the replicas that have the model, or may have it. False if there is none.
  bool confine();
  // Whether the leased replica may get the request. It is asked if its list does not say so already.
  Task<Verdict> check();
  // For a request that has nowhere left to look.
  [[nodiscard]] wire::Problem failure() const;

 private:
  [[nodiscard]] bool can_only_mean_one_model(Time now) const;
  [[nodiscard]] bool takes_request(const pool::Backend& backend, Time now) const;

  Request& request_;
  const pool::Pool* pool_;
  Hash name_;
  std::vector<Hash> given_subset_;
  std::vector<Hash> asked_;
  std::size_t steps_ = 0;  // lists may change under a search, which must still end
  bool has_candidates_ = true;
  bool has_seen_list_ = false;  // so the client's key is good
  bool has_gaps_ = false;       // a replica gave no list
};

}  // namespace warmroute::features
