#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "net/fault.hpp"
#include "net/head.hpp"

namespace warmroute::net {

// HTTP/1.1 framing, with no I/O. The only user of Beast's parser, whose interface changes between releases.
class Parser {
 public:
  enum class Expect : std::uint8_t { request, reply, reply_without_body };

  struct Progress {
    std::size_t consumed_bytes = 0;  // the rest is to be offered again, with more behind it
    std::size_t body_bytes = 0;      // moved to the front of the input, without chunk framing
  };

  Parser();
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser();

  // Begins a message. `head_bytes_max` also bounds a chunk's header and the trailers.
  void start(Expect expect, std::size_t head_bytes_max);

  // Stops at the end of the head, and at the end of the message.
  Result<Progress, Fault> feed(std::span<char> input);
  // The peer has closed. Some replies end that way.
  void feed_end();

  [[nodiscard]] bool has_head() const;
  [[nodiscard]] bool done() const;
  [[nodiscard]] const Head& head() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace warmroute::net
