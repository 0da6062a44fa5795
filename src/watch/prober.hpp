#pragma once

#include <string>
#include <string_view>

#include "net/client_connection.hpp"
#include "pool/backend.hpp"

namespace warmroute::watch {

// Asks one replica small questions, with its key.
class Prober {
 public:
  using Answer = Result<net::Origin::Reply, net::Fault>;

  explicit Prober(const pool::Backend& backend) : origin_(backend.url, {}, backend.tls) {
    if (!backend.api_key.empty()) net::append_field(fields_, "Authorization", "Bearer " + backend.api_key);
    if (backend.rank) net::append_field(fields_, "X-data-parallel-rank", std::to_string(*backend.rank));
  }

  Task<Answer> get(std::string_view path, Duration patience = timeout) {
    const net::Origin::Fetch call{.target = path, .fields = fields_, .deadline = Clock::now() + patience};
    co_return co_await origin_.fetch(call);
  }

  Task<Answer> post(std::string_view path, std::string_view json, Duration patience = timeout) {
    std::string fields = fields_;
    net::append_field(fields, "Content-Type", "application/json");
    const net::Origin::Fetch call{
        .method = "POST", .target = path, .fields = fields, .body = json, .deadline = Clock::now() + patience};
    co_return co_await origin_.fetch(call);
  }

  // Of the connection that brought the last answer, if that was kept open.
  std::shared_ptr<const net::Witness> witness() { return origin_.witness(); }
  [[nodiscard]] std::uint64_t lost_connections() const { return origin_.lost_connections(); }

 private:
  static constexpr Duration timeout = 3s;

  net::Origin origin_;
  std::string fields_;
};

inline bool is_ok(const Prober::Answer& answer) { return answer && answer->status == 200; }

inline bool is_denied(const Prober::Answer& answer) {
  return answer && (answer->status == 401 || answer->status == 403);
}

inline std::string describe(const Prober::Answer& answer) {
  return answer ? "status " + std::to_string(answer->status) : std::string(to_string(answer.error()));
}

}  // namespace warmroute::watch
