#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/random.hpp"
#include "support.hpp"

namespace warmroute::prompt {
namespace {

using Strings = std::vector<std::string>;

// Writes a conversation as JSON. What it says comes from one seed, and how it is spelled from another.
class Writer {
 public:
  Writer(std::uint64_t content_seed, std::uint64_t style_seed) : content_(content_seed), style_(style_seed) {}

  std::string request(std::size_t message_count) {
    Strings members{member("model", text(3)), member("cache_salt", text(2)),
                    member("chat_template_kwargs", shuffled({member("a", "true"), member("b", text(3))}))};
    if (content_.below(2) == 0) members.push_back(member("tools", list({tool(), tool()}, "[]")));
    Strings messages;
    for (std::size_t i = 0; i < message_count; ++i) messages.push_back(message());
    members.push_back(member("messages", list(messages, "[]")));
    if (coin()) members.push_back(member("temperature", coin() ? "NaN" : "0.7"));
    if (coin()) members.push_back(member("metadata", R"({"messages":[],"model":"no"})"));
    return space() + shuffled(members) + space();
  }

 private:
  bool coin() { return style_.below(2) == 0; }
  std::string space() { return coin() ? "" : std::string(1 + style_.below(3), " \n\t\r"[style_.below(4)]); }

  std::string text(std::size_t characters_max) {
    static constexpr std::array<std::array<const char*, 2>, 8> spellings{{{"a", "\\u0061"},
                                                                          {" ", " "},
                                                                          {"\\n", "\\u000A"},
                                                                          {"\\\"", "\\u0022"},
                                                                          {"\\\\", "\\u005c"},
                                                                          {"/", "\\/"},
                                                                          {"é", "\\u00e9"},
                                                                          {"😀", "\\ud83d\\ude00"}}};
    const bool escape = coin();
    const std::size_t alphabet = content_.below(2) == 0 ? 2 : spellings.size();
    std::string json = "\"";
    for (auto left = 1 + content_.below(characters_max); left > 0; --left) {
      json += spellings.at(content_.below(alphabet)).at(escape && coin() ? 1 : 0);
    }
    return json + '"';
  }

  std::string member(const std::string& key, const std::string& value) {
    const std::string spelled = coin() ? key : fmt::format("\\u{:04x}{}", static_cast<int>(key[0]), key.substr(1));
    return '"' + spelled + '"' + space() + ':' + space() + value;
  }

  std::string list(const Strings& items, const char* brackets) {
    std::string json(1, brackets[0]);
    for (const std::string& item : items) json += (&item == items.data() ? "" : ",") + space() + item + space();
    return json + brackets[1];
  }

  std::string shuffled(Strings members) {
    for (std::size_t i = members.size(); i > 1; --i) std::swap(members[i - 1], members[style_.below(i)]);
    return list(members, "{}");
  }

  Strings marked(Strings members) {
    if (coin()) members.push_back(member(coin() ? "cache_control" : "prompt_cache_breakpoint", R"({"ttl":"5m"})"));
    return members;
  }

  std::string tool() {
    const std::string function = list(
        {member("name", text(8)), member("description", text(400)), member("enum", list({"1", "2.0"}, "[]"))}, "{}");
    return list(marked({member("type", R"("function")"), member("function", function)}), "{}");
  }

  std::string part(const std::string& type, const std::string& payload) {
    return shuffled(marked({member("type", '"' + type + '"'), member(type, payload)}));
  }

  std::string content() {
    const std::string words = text(700);
    if (content_.below(4) > 0) return coin() ? words : list({part("text", words)}, "[]");
    const std::string image = shuffled({member("url", text(50)), member("detail", R"("low")")});
    return list({part("text", words), part("image_url", image), part("invented", text(20))}, "[]");
  }

  std::string message() {
    Strings members{member("role", content_.below(2) == 0 ? R"("user")" : R"("assistant")"),
                    member("content", content())};
    if (content_.below(3) == 0) {
      const std::string function = shuffled({member("name", text(8)), member("arguments", text(300))});
      members.push_back(
          member("tool_calls", list({shuffled({member("id", text(5)), member("function", function)})}, "[]")));
    } else if (coin()) {
      members.push_back(member("tool_calls", "null"));
    }
    return shuffled(marked(members));
  }

  Random content_;
  Random style_;
};

constexpr std::uint64_t seeds = 200;

TEST(Property, SpellingDoesNotChangeAFingerprint) {
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const auto first = read(Api::chat, Writer(seed, 2 * seed).request(4));
    const auto second = read(Api::chat, Writer(seed, (2 * seed) + 1).request(4));
    ASSERT_TRUE(same_prompt(first, second)) << "seed " << seed;
    ASSERT_EQ(first.model, second.model) << "seed " << seed;
    ASSERT_TRUE(well_formed(first)) << "seed " << seed;
  }
}

TEST(Property, AnEarlierTurnsBlocksAreAPrefixOfTheNextTurns) {
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    const std::size_t messages = 1 + (seed % 5);
    const auto earlier = read(Api::chat, Writer(seed, 1).request(messages));
    const auto next = read(Api::chat, Writer(seed, 2).request(messages + 1));
    ASSERT_FALSE(earlier.blocks.empty()) << "seed " << seed;
    ASSERT_EQ(shared_blocks(earlier, next), earlier.blocks.size()) << "seed " << seed;
    ASSERT_GT(next.blocks.size(), earlier.blocks.size()) << "seed " << seed;
  }
}

TEST(Property, OneChangedByteChangesItsBlockAndAllLaterOnes) {
  Random random(1);
  for (std::uint64_t round = 0; round < seeds; ++round) {
    std::string text(1 + random.below(3000), 'a');
    const auto before = chat(user(text) + "," + user("next"));
    const std::size_t at = random.below(text.size());
    text[at] = 'b';
    const auto after = chat(user(text) + "," + user("next"));
    for (std::size_t i = 0; i < before.blocks.size(); ++i) {
      ASSERT_EQ(before.blocks[i] == after.blocks.at(i), i < at / 256) << "round " << round;
    }
  }
}

TEST(Property, ADamagedBodyGivesASoundFingerprintWhateverThePadding) {
  constexpr std::string_view damage = "{}[]\",:\\u0 N\xFF";
  const Strings bodies{Writer(1, 1).request(2), R"({"prompt":[[1,2],[3]],"lora":[1]})", R"({"prompt":["\ud83d","b"]})",
                       R"({"tools":[{"a":[{"b":[1]},{}]}],"messages":[{"content":[{"text":"a\n"},{"file":{}}]}]})"};
  Random random(1);
  int readable = 0;
  for (int round = 0; round < 30'000; ++round) {
    std::string body = bodies[random.below(bodies.size())];
    for (auto edits = 1 + random.below(3); edits > 0; --edits) {
      body.replace(random.below(body.size() + 1), random.below(3), random.below(2),
                   damage[random.below(damage.size())]);
    }
    if (random.below(4) == 0) body = body.substr(0, random.below(body.size() + 1)) + '}';
    const Api api = body.find("prompt\"") == std::string::npos ? Api::chat : Api::completions;
    const Padded padded(body, damage[random.below(damage.size())]);
    const auto fingerprint = shared_reader().read(api, padded);
    ASSERT_TRUE(well_formed(fingerprint)) << body;
    ASSERT_EQ(fingerprint.blocks, read(api, body).blocks) << body;
    ASSERT_EQ(shared_reader().head_hash(api, padded, 8), shared_reader().head_hash(api, Padded(body), 8)) << body;
    readable += fingerprint.blocks.empty() ? 0 : 1;
  }
  EXPECT_GT(readable, 1000);
}

}  // namespace
}  // namespace warmroute::prompt
