#include "prompt/escapes.hpp"

#include <gtest/gtest.h>

#include <array>

#include "base/random.hpp"
#include "prompt/reader.hpp"

namespace warmroute::prompt {
namespace {

struct Character {
  std::string_view text;
  std::string_view plain;
  std::string_view other;
};

constexpr auto odd_characters = std::to_array<Character>({
    {"u", "u", R"(\u0075)"},
    {"/", "/", R"(\/)"},
    {"\\", R"(\\)", R"(\u005C)"},
    {"\"", R"(\")", R"(\u0022)"},
    {"\n", R"(\n)", R"(\u000a)"},
    {"0041", "0041", "0041"},
    {"世", "世", R"(\u4e16)"},
    {"😀", "😀", R"(\ud83d\uDE00)"},
    {"a longer run of ordinary text", "a longer run of ordinary text", "a longer run of ordinary text"},
});

TEST(Escapes, EverySpellingOfATextHasTheSamePlainOne) {
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    Random random(seed);
    std::string text;
    std::string plain;
    std::string json;
    for (auto count = random.below(40); count > 0; --count) {
      const Character& character = odd_characters.at(random.below(odd_characters.size()));
      text += character.text;
      plain += character.plain;
      json += random.below(1 + (seed % 8)) == 0 ? character.other : character.plain;
    }
    const std::string padded = json + R"("\u0041)" + std::string(padding_bytes, '\\');
    std::string out(json.size() + padding_bytes, ' ');
    ASSERT_EQ(plain_spelling(std::string_view(padded).substr(0, json.size()), out.data()), plain) << json;
    ASSERT_EQ(unescaped(plain), text);
  }
}

}  // namespace
}  // namespace warmroute::prompt
