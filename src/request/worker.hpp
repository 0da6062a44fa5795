#pragma once

#include <boost/intrusive/list.hpp>
#include <memory>
#include <string>
#include <unordered_map>

#include "base/random.hpp"
#include "net/client_connection.hpp"
#include "net/server_connection.hpp"
#include "runtime/runtime.hpp"

namespace warmroute {

// Something that its worker looks at now and then, which costs it neither a timer nor an allocation.
class Watched : public boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  virtual ~Watched() = default;
  virtual void look(Time now) = 0;
};

// What the requests on one thread share. Only that thread touches it.
class Worker : public std::enable_shared_from_this<Worker> {
 public:
  static constexpr Duration look_interval = 500ms;

  explicit Worker(runtime::Runtime& runtime);

  runtime::Runtime& runtime() { return runtime_; }
  const std::shared_ptr<const runtime::Snapshot>& snapshot();
  const net::ServerLimits& server_limits();

  // Valid while the caller holds the backend.
  net::Origin& origin(const std::shared_ptr<const pool::Backend>& backend);
  // Until when the replica counts as the one that probes have described.
  Time& confirmed_until(const std::shared_ptr<const pool::Backend>& backend);
  std::string new_request_id();
  std::uint64_t random() { return random_.next(); }
  // Empty, and only for use before the next wait. Its memory serves again.
  std::string& scratch_text() { return scratch_text_.erase(); }

  // Until it is unlinked or destroyed.
  void watch(Watched& watched) { watched_.push_back(watched); }

  // Closes idle connections as they expire, and looks at what is watched. Never returns.
  Task<> tidy();

 private:
  struct Destination {
    std::weak_ptr<const pool::Backend> backend;
    std::unique_ptr<net::Origin> origin;
    Time confirmed_until{};
  };

  Destination& destination_of(const std::shared_ptr<const pool::Backend>& backend);

  runtime::Runtime& runtime_;
  Random random_;
  std::string scratch_text_;
  net::ServerLimits server_limits_;
  boost::intrusive::list<Watched, boost::intrusive::constant_time_size<false>> watched_;
  std::shared_ptr<const runtime::Snapshot> snapshot_;
  std::uint64_t snapshot_version_ = 0;
  std::unordered_map<const pool::Backend*, Destination> destinations_;
};

}  // namespace warmroute
