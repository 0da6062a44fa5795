#pragma once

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

  // For a request that ends before this body does.
  [[nodiscard]] Body lend() const {
    Body lent;
    lent.bytes_ = bytes_;
    lent.edits = edits;
    return lent;
  }

  prompt::Splices edits;

 private:
  net::Body received_;
  std::string_view bytes_ = received_.bytes.view();
};

// The calling thread's.
inline prompt::Reader& prompt_reader() {
  thread_local prompt::Reader reader;
  return reader;
}

}  // namespace warmroute
