#include "analyze/breaker_watch.hpp"

#include <gtest/gtest.h>

#include <functional>
#include <string>

#include "analyze/prompt_reader.hpp"
#include "prompt/reader.hpp"

namespace warmroute::analyze {
namespace {

std::string prose(std::uint64_t seed, std::uint64_t sentences) {
  std::string text;
  for (std::uint64_t n = 0; n < sentences; ++n)
    text += "The next number that matters is " + std::to_string(chain(seed, n)) + ". ";
  return text;
}

std::string turn(const std::string& role, const std::string& text) {
  return R"({"role":")" + role + R"(","content":")" + text + R"("},)";
}

// Each place that was named, once.
std::string places_named(const std::function<std::string(std::uint64_t)>& turns) {
  BreakerWatch watch;
  prompt::JsonTree tree;
  std::string places;
  for (std::uint64_t n = 0; n < 100; ++n) {
    const std::string body = R"({"messages":[)" + turns(n) + R"({"role":"user","content":"Go on"}]})";
    const std::string padded = body + std::string(prompt::padding_bytes, ' ');
    watch.add(*read_prompt(tree, {padded.data(), body.size()}));
    if (!places.ends_with(watch.place())) places += watch.place();
  }
  return places;
}

TEST(BreakerWatch, NamesTheMessageWithAnEarlyValue) {
  EXPECT_EQ(places_named([](auto n) {
              return turn("system", prose(0, 3)) + turn("user", "Ticket " + std::to_string(n) + ". " + prose(1, 40));
            }),
            "messages[1].content");
}

TEST(BreakerWatch, IgnoresALateValue) {
  EXPECT_EQ(places_named([](auto n) { return turn("system", prose(0, 60) + std::to_string(n) + prose(1, 15)); }), "");
}

TEST(BreakerWatch, IgnoresUnrelatedPrompts) {
  EXPECT_EQ(places_named([](auto n) { return turn("user", prose(scramble(n), 40)); }), "");
}

TEST(BreakerWatch, IgnoresChatsThatGotTheSameReply) {
  EXPECT_EQ(places_named([](auto n) { return turn("user", std::to_string(n)) + turn("assistant", prose(1, 40)); }), "");
}

TEST(BreakerWatch, IgnoresDocumentsInAStableOrder) {
  EXPECT_EQ(places_named([](auto n) {
              std::string documents;
              for (std::uint64_t id = 0; id < 12; ++id)
                documents += chain(n, id) % 3 == 0 ? prose(scramble(id), 12) : "";
              return turn("user", documents);
            }),
            "");
}

}  // namespace
}  // namespace warmroute::analyze
