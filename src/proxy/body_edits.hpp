#pragma once

#include <string>
#include <vector>

#include "net/buffer.hpp"
#include "prompt/splice.hpp"

namespace warmroute::proxy {

// The changes made to a request's body for one pool. Another pool must get the client's bytes.
class BodyEdits {
 public:
  void apply(const prompt::Splice& splice, net::Buffer& body) {
    undoing_.push_back({.offset = splice.offset,
                        .replaced_bytes = splice.text.size(),
                        .text = std::string(body.view().substr(splice.offset, splice.replaced_bytes))});
    replace(splice, body);
  }

  void undo(net::Buffer& body) {
    for (; !undoing_.empty(); undoing_.pop_back()) replace(undoing_.back(), body);
  }

 private:
  static void replace(const prompt::Splice& splice, net::Buffer& body) {
    const std::string rest(body.view().substr(splice.offset + splice.replaced_bytes));
    body.truncate(splice.offset);
    body.append(splice.text);
    body.append(rest);
  }

  std::vector<prompt::Splice> undoing_;
};

}  // namespace warmroute::proxy
