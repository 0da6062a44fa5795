#pragma once

#include <memory>

#include "app/ports.hpp"
#include "base/address.hpp"
#include "base/result.hpp"
#include "config/settings.hpp"
#include "fronts/http/port.hpp"

namespace warmroute::app {

// The whole gateway, wired together. It serves from start() until it is destroyed.
class Gateway {
 public:
  // Returns once the replicas have had their first probe, or a second has passed.
  static Result<Gateway> start(config::Settings settings);
  static Result<Gateway> start(config::Settings settings, Ports ports);

  Gateway(Gateway&&) noexcept;
  Gateway& operator=(Gateway&&) noexcept;
  ~Gateway();

  // With the real ports, where 0 was asked for.
  [[nodiscard]] const HostPort& listen_address() const;
  [[nodiscard]] const HostPort& admin_address() const;
  [[nodiscard]] std::shared_ptr<const config::Settings> settings() const;

  // Applies all of the settings or none, and reports which in the log and the status.
  void reload(Result<config::Settings> loaded);

  // To `state_file`, if it is set.
  void save_index() const;
  // The same with all else that is kept, since another process is about to start from it.
  void prepare_handover();

  // Clients are asked to leave. Unless another process has `replaced` this one, it also becomes unready.
  void begin_stopping(bool replaced);
  http::Port& front();
  runtime::Runtime& runtime();

 private:
  struct Parts;
  explicit Gateway(std::unique_ptr<Parts> parts);
  Result<> apply(config::Settings settings);

  std::unique_ptr<Parts> parts_;
};

}  // namespace warmroute::app
