#include "proxy/body_edits.hpp"

namespace warmroute::proxy {

void splice_into(net::Buffer& body, const prompt::Splice& splice) {
  const std::string rest(body.view().substr(splice.offset + splice.replaced_bytes));
  body.truncate(splice.offset);
  body.append(splice.text);
  body.append(rest);
}

void set_member(net::Buffer& body, std::string_view key, const std::string& json) {
  if (const auto splice = prompt::splice_to_set(body.view(), key, json)) splice_into(body, *splice);
}

void BodyEdits::apply(const prompt::Splice& splice, net::Buffer& body) {
  undoing_.push_back({.offset = splice.offset,
                      .replaced_bytes = splice.text.size(),
                      .text = std::string(body.view().substr(splice.offset, splice.replaced_bytes))});
  splice_into(body, splice);
}

void BodyEdits::undo(net::Buffer& body) {
  for (; !undoing_.empty(); undoing_.pop_back()) splice_into(body, undoing_.back());
}

}  // namespace warmroute::proxy
