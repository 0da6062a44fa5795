#include "net/parser.hpp"

#include <gtest/gtest.h>

#include <optional>
#include <string>

#include "base/random.hpp"

namespace warmroute::net {
namespace {

struct Parsed {
  std::optional<Fault> fault;
  bool done = false;
  std::string body;
  std::string unread;
  Head head;
};

// Feeds `wire` in pieces of random size, up to `piece_max`.
Parsed parse(std::string_view wire, Parser::Expect expect = Parser::Expect::request, std::size_t piece_max = 1000,
             std::uint64_t seed = 1) {
  Random random(seed);
  Parser parser;
  parser.start(expect, 256);
  Parsed parsed;
  for (bool moved = true; !parser.done() && (moved || !wire.empty());) {
    const auto piece = wire.substr(0, 1 + random.below(piece_max));
    wire.remove_prefix(piece.size());
    const auto progress = parser.feed(parsed.unread.append(piece));
    if (!progress) return {.fault = progress.error()};
    parsed.body += parsed.unread.substr(0, progress->body_bytes);
    parsed.unread.erase(0, progress->consumed_bytes);
    moved = progress->consumed_bytes > 0;
  }
  parsed.unread += wire;
  parsed.done = parser.done();
  parsed.head = parser.head();
  return parsed;
}

TEST(Parser, AnEmptyChunkedBodyMayComeAByteAtATime) {
  EXPECT_TRUE(parse("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", Parser::Expect::request, 1).done);
}

TEST(Parser, AChunkedRequestReadsTheSameHoweverItIsCut) {
  const std::string wire =
      "POST /a?b=c HTTP/1.1\r\nHost: h\r\nX-Two: 1\r\nx-two: 2\r\nTransfer-Encoding: chunked\r\n\r\n"
      "5;ext=1\r\nhello\r\n6\r\n world\r\n0\r\nX-Trailer: t\r\n\r\nNEXT";
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const auto parsed = parse(wire, Parser::Expect::request, 1 + (seed % 40), seed);
    ASSERT_TRUE(parsed.done) << seed;
    EXPECT_EQ(parsed.body, "hello world");
    EXPECT_EQ(parsed.unread, "NEXT");
    EXPECT_EQ(parsed.head.path(), "/a");
    ASSERT_EQ(parsed.head.fields.size(), 4);
    EXPECT_EQ(parsed.head.fields[2].line, "x-two: 2\r\n");
    EXPECT_EQ(parsed.head.fields.find("X-TWO"), "1");
  }
}

TEST(Parser, RefusesFramingThatTwoHopsCouldReadDifferently) {
  for (const std::string fields :
       {"Transfer-Encoding: gzip", "Transfer-Encoding: chunked, gzip\r\nContent-Length: 3",
        "Content-Length: 3\r\nTransfer-Encoding: chunked", "Transfer-Encoding: gzip, chunked",
        "Content-Length: 3\r\nContent-Length: 4", "Content-Length: -1"}) {
    EXPECT_TRUE(parse("POST / HTTP/1.1\r\n" + fields + "\r\n\r\nabcd").fault) << fields;
  }
}

TEST(Parser, BoundsTheHeadAndChunkHeaders) {
  const std::string filler(200, 'x');
  EXPECT_EQ(parse("GET /" + filler + " HTTP/1.1\r\nA: " + filler + "\r\n\r\n").fault, Fault::head_too_large);
  EXPECT_EQ(parse("POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1;" + filler + filler).fault, Fault::malformed);
}

TEST(Parser, AReplyToHeadHasNoBody) {
  const auto parsed = parse("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", Parser::Expect::reply_without_body);
  EXPECT_TRUE(parsed.done);
  EXPECT_EQ(parsed.head.content_length, 5);
}

}  // namespace
}  // namespace warmroute::net
