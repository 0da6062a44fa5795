#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "config/settings.hpp"
#include "core/router.hpp"
#include "runtime/backend.hpp"
#include "runtime/directory.hpp"
#include "runtime/found.hpp"
#include "runtime/lease.hpp"
#include "runtime/pool_warming.hpp"
#include "runtime/response_cache.hpp"
#include "runtime/status.hpp"
#include "runtime/unbound_prompts.hpp"
#include "wire/model_list.hpp"

namespace warmroute::runtime {

// A pool's Router behind its one lock, with the real clock. Any thread may call it.
class Pool : public std::enable_shared_from_this<Pool> {
 public:
  Pool(const config::Pool& settings, std::shared_ptr<core::Charges> charges);

  [[nodiscard]] const std::string& name() const { return name_; }
  // How much of a request's start the policy wants hashed, or 0.
  [[nodiscard]] std::uint32_t hashed_head_bytes() const { return hashed_head_bytes_; }
  [[nodiscard]] bool asks_for_usage() const { return asks_for_usage_; }
  // Spares most pools' requests a look at each backend's guards_only_some_paths.
  [[nodiscard]] const Finding& has_had_unguarded_paths() const { return has_had_unguarded_paths_; }
  // Whether a replica has wanted a key for its model list, and the pool had none.
  [[nodiscard]] const Finding& has_hidden_lists() const { return has_hidden_lists_; }
  ResponseCache& response_cache() { return response_cache_; }

  [[nodiscard]] std::vector<std::shared_ptr<const Backend>> backends() const;

  PoolWarming& warming() { return warming_; }

  void set_limits(const config::Settings& settings);

  // One thread at a time. Replicas that the settings have dropped serve on until let_go().
  void configure(const config::Pool& settings);
  // The same for the replicas that are discovered, which configure() leaves alone.
  void set_found(const config::Pool& settings, const std::vector<FoundBackend>& found);
  void let_go();
  // Ends the watches of a pool that is no longer listed. The requests that it has, or has queued, are still served.
  void close();
  // False if the replica has been removed. One that its source has withdrawn drains either way.
  bool set_draining(const Backend& backend, bool draining);
  std::vector<std::shared_ptr<const Backend>> take_unwatched();
  // Once this is false, what is observed of the backend is ignored.
  [[nodiscard]] bool has(const Backend& backend) const;
  // It is drained or removed.
  [[nodiscard]] bool is_leaving(const Backend& backend) const;
  // By Backend::key.
  [[nodiscard]] bool has_replica(Hash key) const;

  [[nodiscard]] std::vector<ReplicaListing> listing() const;

  // The lease may be waiting.
  Result<Lease, core::Refusal> admit(const Fingerprint& prompt, insight::Account account);

  // Gives out room that time alone has made.
  void admit_waiting();
  [[nodiscard]] core::TenantUse use_of(Hash tenant) const;

  void observe(const Backend& backend, core::Probe probe);
  void observe(const Backend& backend, const EngineReport& report);
  // `why` is empty for an engine that is awake.
  void observe_sleep(const Backend& backend, const std::string& why);
  // It has requests of ours, and has long shown no progress on any.
  [[nodiscard]] bool is_stalled(const Backend& backend) const;

  // False if that is no news.
  bool observe_models(const Backend& backend, const std::vector<wire::ModelEntry>& models);
  [[nodiscard]] std::vector<wire::ModelEntry> models_of(const Backend& backend) const;
  void observe_loaded(const Backend& backend, std::optional<std::vector<std::string>> models);
  [[nodiscard]] std::vector<std::shared_ptr<const Backend>> usable_backends() const;
  // Those in use whose replicas are all overloaded or unusable.
  [[nodiscard]] std::vector<std::string> scarce_adapters() const;
  // For each base model that it may belong to, the idlest replica that lacks the adapter and might find it.
  [[nodiscard]] std::vector<std::shared_ptr<const Backend>> resolvers_of(std::string_view adapter) const;
  [[nodiscard]] bool follows_kv_events() const { return follows_kv_events_; }
  void start_kv_feed(const Backend& backend);
  // `update` runs under the lock.
  void update_kv_feed(const Backend& backend, const std::function<void(core::KvFeed&, Time)>& update);
  std::optional<UnboundPrompt> take_unbound(const Backend& backend);
  void add_unbound(const Backend& backend, UnboundPrompt prompt);
  // An empty message withdraws the warning. Changes are logged.
  void set_warning(const Backend& backend, const std::string& code, const std::string& message);
  // The same, for the pool as a whole.
  void set_warning(const std::string& code, const std::string& message);

  [[nodiscard]] bool any_usable() const;
  [[nodiscard]] bool any_usable(std::string_view model) const;
  [[nodiscard]] core::Forecast forecast(const Fingerprint& prompt);
  [[nodiscard]] bool lists_models() const;
  [[nodiscard]] PoolStatus status() const;
  [[nodiscard]] std::vector<insight::Entry> recent_requests(std::size_t count) const;
  [[nodiscard]] std::optional<insight::Entry> find_request(std::string_view id) const;

  // `update` runs under the lock.
  void update_sharing(const std::function<void(core::Sharing&, Time)>& update);
  std::optional<core::News> take_news();
  // Returns the key of a replica that the news names and this pool lacks, if there is one.
  std::optional<Hash> hear(const core::News& news);

  // Takes the lock for one small part at a time.
  [[nodiscard]] core::Beliefs export_beliefs() const;
  void import_beliefs(const core::Beliefs& beliefs);

 private:
  friend class Lease;

  struct Member {
    std::shared_ptr<const Backend> backend;
    Attempts attempts;
    std::uint32_t ejections_logged = 0;
    bool return_unlogged = false;
    std::map<std::string, std::string> warnings;
    std::vector<wire::ModelEntry> models;
    engines::Build build;
    bool leaving = false;
    bool watched = false;
    UnboundPrompts unbound;
    bool drained = false;    // by hand
    bool withdrawn = false;  // its pod is terminating or not ready
  };

  struct Wanted {
    Backend backend;
    Hash key = 0;
    bool withdrawn = false;
  };

  struct Waiter {
    std::function<void()> wake;
    core::Admission admission;
  };

  void wake_waiters();  // with the lock held, after any call that may have made room
  std::optional<core::Refusal> take_turn(Lease& lease, std::function<void()> wake);
  void leave_queue(const Lease& lease, core::Outcome outcome);
  [[nodiscard]] std::vector<core::Share> shares_of(const std::vector<config::Tenant>& tenants) const;
  void add_units(PoolStatus& status, Time now) const;
  bool requeue(Lease& lease, core::Outcome outcome);
  bool give_up_if_hung(const Lease& lease);
  void warn_unreachable(const Backend& backend);
  void log_ejection(const Backend& backend);
  void want(const config::Pool& settings, const config::Backend& engine, const FoundBackend* found,
            std::vector<Wanted>& wanted);
  void enlist(std::vector<Wanted> wanted, bool discovered);
  void seat(Wanted wanted, core::ReplicaId id);
  void renew_membership(const Member& member);
  [[nodiscard]] bool is_removed(const Member& member) const;
  [[nodiscard]] bool is_current(const Backend& backend) const;
  [[nodiscard]] bool is_shown(const Member& member) const;

  void first_token(const Lease& lease);
  bool retry(Lease& lease, core::Outcome outcome);
  void finish(const Lease& lease, core::Outcome outcome, const Usage& usage);
  [[nodiscard]] bool any_usable_of(std::span<const core::ReplicaId> replicas) const;

  const std::string name_;
  const std::shared_ptr<core::Charges> charges_;
  std::atomic<std::uint32_t> hashed_head_bytes_ = 0;
  std::atomic<bool> asks_for_usage_ = false;
  std::atomic<bool> follows_kv_events_ = false;
  Finding has_had_unguarded_paths_;
  Finding has_hidden_lists_;
  ResponseCache response_cache_;  // has its own lock
  TlsSettings tls_;               // only for configure() and set_found(), as is the next
  std::shared_ptr<net::TlsContext> tls_context_;
  mutable std::mutex mutex_;
  PolicySettings policy_;
  bool closed_ = false;
  core::Router router_;
  insight::Insight insight_;
  PoolWarming warming_{mutex_, router_, insight_, [this] { wake_waiters(); }};
  config::Costs costs_;
  const Time made_at_ = Clock::now();
  std::map<std::string, std::string> warnings_;
  std::map<core::Ticket, Waiter> waiters_;
  std::vector<Member> members_;  // by replica id
};

}  // namespace warmroute::runtime
