#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "net/head.hpp"
#include "net/stream.hpp"

namespace warmroute::net {

// A request's head, and where its reply goes: a client's connection, or something that stands in for one.
class Replier {
 public:
  Replier() = default;
  Replier(const Replier&) = delete;
  Replier& operator=(const Replier&) = delete;
  virtual ~Replier() = default;

  [[nodiscard]] virtual const Head& request() const = 0;
  // A digest of the client's TLS certificate, or empty.
  [[nodiscard]] virtual std::string certificate_digest() const { return {}; }

  // The IP address at the connection's other end. Empty where a proxy of our own stands in for the client.
  [[nodiscard]] virtual std::string peer_address() const { return {}; }

  // A whole reply. `fields` are lines from append_field.
  Task<Status> reply(unsigned status, std::string_view content_type, std::string_view body,
                     std::string_view fields = {});

  // A reply in pieces, chunked unless its length is given. The head leaves with the first write, even an empty one.
  virtual void begin_reply(unsigned status, std::string_view reason, std::string_view fields,
                           std::optional<std::uint64_t> length) = 0;
  virtual Task<Status> write(std::string_view piece) = 0;
  virtual Task<Status> write_last(std::string_view piece) = 0;
  // Never waits. False if not all of it went, after which the reply cannot go on.
  virtual bool write_now(std::string_view piece) = 0;
  // Whether the head has left. Until then, another reply can take this one's place.
  [[nodiscard]] virtual bool reply_began() const = 0;

  // Calls back once if the client leaves. It is forgotten at the next request, or when replaced by nullptr.
  virtual void on_hangup(std::function<void()> callback) = 0;
};

}  // namespace warmroute::net
