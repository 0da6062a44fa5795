#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/router.hpp"
#include "prompt/models.hpp"
#include "warming/casualties.hpp"
#include "warming/static_parts.hpp"

namespace warmroute::warming {

enum class Origin : std::uint8_t { settings, admin };

// One warming request, already placed with the Router. Its owner sends it and then calls finish, once.
struct Order {
  core::Ticket ticket = 0;
  core::ReplicaId replica = 0;
  SharedRequest request;
  Hash subject = 0;  // a declared prefix's id, or the hash of a found one
  bool declared = false;
  bool on_budget = true;
  double expected_bytes = 0;  // of prefill
  Time sent_at{};
};

struct DeclaredStatus {
  std::uint64_t id = 0;
  Origin origin = Origin::settings;
  std::string model;
  std::uint32_t prefix_bytes = 0;
  std::vector<core::ReplicaId> loaded_on;
};

struct Status {
  bool automatic = false;
  bool standby = false;
  std::vector<DeclaredStatus> declared;
  std::size_t found = 0;  // static parts whose text is held
  std::size_t kept = 0;   // of those, the ones worth keeping
  std::size_t text_bytes = 0;
};

// The prefixes that are sent no more, because engines broke under them.
struct Barred {
  std::vector<std::uint64_t> declared;
  std::size_t found = 0;
};

// Decides which prefix to send to which replica, and when. Like the Router it has no clock, I/O or lock.
class Warmer {
 public:
  static constexpr double budget_share = 0.05;  // of real requests' prefill
  static constexpr std::size_t declared_max = 256;
  static constexpr std::size_t default_text_bytes_max = std::size_t{64} << 20U;
  static constexpr Duration tick = 200ms;  // how often to plan

  explicit Warmer(core::Router& router) : router_(router) {}

  // Turning it off drops all text that was taken from traffic.
  void set_automatic(bool automatic, std::size_t text_bytes_max = default_text_bytes_max);
  // While another gateway does the warming, this one learns on and sends nothing.
  void set_standby(bool standby) { standby_ = standby; }
  [[nodiscard]] bool in_use() const { return found_.has_value() || !declared_.empty(); }

  // Gives the prefix's id, which stays the same if it is declared again, or nothing if there are too many.
  std::optional<std::uint64_t> declare(SharedRequest request, Origin origin);
  void declare_only(const std::vector<SharedRequest>& from_settings);
  bool withdraw(std::uint64_t id);
  // For when what is known of the models has changed, and with it the hashes of the declared prefixes.
  void reread_declared(const prompt::Models& models);
  // The replica gets the declared prefixes again, which costs little if it still has them.
  void suspect_restart(core::ReplicaId replica);

  // Call just before a real request is submitted. Returns the end of a prefix whose text should be supplied.
  std::optional<Block> note(const Fingerprint& prompt, Time now);
  void supply(SharedRequest request);

  // Submits to the Router, though never while real requests wait there.
  std::vector<Order> plan(Time now);
  // Returns the tokens that it made the engine compute: the reply's count, or else an estimate.
  std::uint32_t finish(const Order& order, bool served, const Usage& reported, Time now);

  // Before finish, if the connection broke (`certain`) or the engine answered with an error of its own.
  void note_casualty(const Order& order, bool certain, Time now);

  [[nodiscard]] Status status() const;
  [[nodiscard]] Barred barred() const;

 private:
  // How a prefix stands on one replica.
  struct Standing {
    std::uint32_t missing_bytes = 0;
    double headroom_bytes = 0;  // new text that the replica can take before the prefix needs a refresh
  };

  // A declared prefix on one replica.
  struct Copy {
    std::optional<Time> loaded_at;  // since the replica last started
    bool in_flight = false;
    Backoff backoff;
  };

  struct Declared {
    std::uint64_t id = 0;
    Origin origin = Origin::settings;
    SharedRequest request;
    std::map<core::ReplicaId, Copy> copies;
    bool proven = false;  // an engine has served it
  };

  struct Site {
    Hash key = 0;
    std::uint32_t era = 0;
    Time empty_at;  // when it joined or restarted
    std::uint32_t orders = 0;
  };

  using Part = StaticParts::Part;

  void follow_fleet(Time now);
  void plan_declared(Declared& declared, Time now);
  void plan_found(Part& part, Time now);
  void place_elsewhere(Part& part, const core::Match& match, bool orphaned, Time now);
  [[nodiscard]] Standing standing(const Request& request, const core::Match& match, core::ReplicaId replica) const;
  [[nodiscard]] bool has_time_for(core::ReplicaId replica, bool load, Time now) const;
  [[nodiscard]] bool may_risk(const Declared& declared) const;
  bool send(Order order, std::uint32_t missing_bytes, Time now);
  Declared* find_declared(const Request& request);

  core::Router& router_;
  std::optional<StaticParts> found_;
  std::vector<Declared> declared_;
  std::vector<Site> sites_;  // by replica
  std::vector<Order> orders_;
  Casualties casualties_;
  std::uint64_t last_id_ = 0;
  double credit_bytes_ = 0;
  double sent_bytes_ = 0;
  Time first_planned_at_ = never;
  bool standby_ = false;
};

}  // namespace warmroute::warming
