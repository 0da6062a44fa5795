#pragma once

#include <memory>
#include <string>
#include <unordered_map>

#include "base/random.hpp"
#include "net/client_connection.hpp"
#include "net/server_connection.hpp"
#include "prompt/reader.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::proxy {

// What the requests on one thread share. Only that thread touches it.
class Worker {
 public:
  explicit Worker(runtime::Runtime& runtime);

  runtime::Runtime& runtime() { return runtime_; }
  prompt::Reader& reader() { return reader_; }
  const std::shared_ptr<const runtime::Snapshot>& snapshot();
  [[nodiscard]] const net::ServerLimits& server_limits() const { return server_limits_; }

  // Valid while the caller holds the backend.
  net::Origin& origin(const std::shared_ptr<const runtime::Backend>& backend);
  std::string new_request_id();

  // Closes idle connections as they expire. Never returns.
  net::Task<> tidy();

 private:
  struct Upstream {
    std::weak_ptr<const runtime::Backend> backend;
    std::unique_ptr<net::Origin> origin;
  };

  runtime::Runtime& runtime_;
  prompt::Reader reader_;
  Random random_;
  net::ServerLimits server_limits_;
  std::shared_ptr<const runtime::Snapshot> snapshot_;
  std::uint64_t snapshot_version_ = 0;
  std::unordered_map<const runtime::Backend*, Upstream> upstreams_;
};

}  // namespace warmroute::proxy
