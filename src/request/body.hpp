#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "net/aside.hpp"
#include "net/message_reader.hpp"
#include "prompt/edited_body.hpp"
#include "prompt/reader.hpp"

namespace warmroute {

static_assert(net::Buffer::padding_bytes >= prompt::padding_bytes);

// Reading a larger body could hold up a loop's other requests.
inline constexpr std::size_t large_body_bytes = std::size_t{512} << 10U;

// A request's bytes, which never change, and the edits that every attempt carries: a tenant's salt, a router's model.
class Body {
 public:
  Body() = default;
  explicit Body(net::Body received) : received_(std::move(received)), bytes_(received_.bytes.view()) {}

  // Padded, and as the client sent them but for compression.
  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] prompt::EditedBody edited() const { return {bytes_, edits}; }

  // Await it for the result of a step that reads all of the body. See net::Aside.
  template <class Step>
  [[nodiscard]] net::Aside<Step> read(const Step& step) const {
    return net::Aside<Step>(step, bytes_.size() > large_body_bytes);
  }

  [[nodiscard]] const net::ByteBudget::Claim& claim() const { return received_.claim; }

  // For a derived request. The bytes last as long as either has them.
  [[nodiscard]] Body share() {
    if (!shared_) shared_ = std::make_shared<const net::Body>(std::move(received_));
    Body other;
    other.edits = edits;
    other.shared_ = shared_;
    other.bytes_ = bytes_;
    return other;
  }

  prompt::Splices edits;

 private:
  net::Body received_;
  std::shared_ptr<const net::Body> shared_;  // in its place
  std::string_view bytes_ = received_.bytes.view();
};

// The calling thread's.
inline prompt::Reader& prompt_reader() {
  thread_local prompt::Reader reader;
  return reader;
}

}  // namespace warmroute
