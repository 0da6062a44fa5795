#pragma once

#include <memory>

#include "base/address.hpp"
#include "base/result.hpp"
#include "config/settings.hpp"

namespace warmroute::app {

// The whole gateway, wired together. It serves from start() until it is destroyed.
class Gateway {
 public:
  // Returns once the replicas have had their first probe, or a second has passed.
  static Result<Gateway> start(config::Settings settings);

  Gateway(Gateway&&) noexcept;
  Gateway& operator=(Gateway&&) noexcept;
  ~Gateway();

  // With the real ports, where 0 was asked for.
  [[nodiscard]] const HostPort& listen_address() const;
  [[nodiscard]] const HostPort& admin_address() const;

 private:
  struct Parts;
  explicit Gateway(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace warmroute::app
