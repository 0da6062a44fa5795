#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "net/buffer.hpp"
#include "prompt/splice.hpp"

namespace warmroute::proxy {

// These two change a body for good.
void splice_into(net::Buffer& body, const prompt::Splice& splice);
// Does nothing to a body that is no JSON object, or repeats the key.
void set_member(net::Buffer& body, std::string_view key, const std::string& json);

// The changes made to a request's body for one pool. Another pool must get the client's bytes.
class BodyEdits {
 public:
  void apply(const prompt::Splice& splice, net::Buffer& body);
  void undo(net::Buffer& body);

 private:
  std::vector<prompt::Splice> undoing_;
};

}  // namespace warmroute::proxy
