#include <optional>

#include "base/percent.hpp"
#include "net/parser.hpp"
#include "target.hpp"

using namespace warmroute::net;

namespace {

// The body of a complete message, or nothing.
std::optional<std::string> parse(std::string_view wire, Parser::Expect expect, std::size_t piece_bytes) {
  Parser parser;
  parser.start(expect, 1U << 16U);
  std::string unread;
  std::string body;
  for (bool moved = true; !parser.done() && (moved || !wire.empty());) {
    const auto piece = wire.substr(0, piece_bytes);
    wire.remove_prefix(piece.size());
    const auto progress = parser.feed(unread.append(piece));
    if (!progress) return std::nullopt;
    body.append(unread, 0, progress->body_bytes);
    unread.erase(0, progress->consumed_bytes);
    moved = progress->consumed_bytes > 0;
  }
  if (!parser.done()) return std::nullopt;

  // What we forward must not grow a line.
  const Head& head = parser.head();
  require((head.target + head.reason).find_first_of("\r\n") == std::string::npos);
  for (std::size_t index = 0; index < head.fields.size(); ++index) {
    const auto line = head.fields[index].line;
    require(line.find_first_of("\r\n") == line.size() - 2);
    lists_token(head.fields[index].value, "close");
  }
  warmroute::percent_decoded(head.target);
  return body;
}

}  // namespace

void fuzz(std::string_view input) {
  for (const auto expect : {Parser::Expect::request, Parser::Expect::reply}) {
    const auto whole = parse(input, expect, input.size() + 1);
    const auto cut = parse(input, expect, 1 + (input.size() % 13));
    require(!whole || !cut || whole == cut);
  }
}
