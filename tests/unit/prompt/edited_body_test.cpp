#include "prompt/edited_body.hpp"

#include <gtest/gtest.h>

#include "base/random.hpp"

namespace warmroute::prompt {
namespace {

TEST(EditedBody, AnySplicesGiveWhatEditingInPlaceWould) {
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    const std::string original = "abcdefghijklmnopqrstuvwxyz";
    std::string wanted = original;
    EditedBody body(original, {});
    for (std::uint64_t edits = random.below(8); edits > 0; --edits) {
      const std::size_t offset = random.below(wanted.size() + 1);
      const Splice splice{offset, random.below(wanted.size() - offset + 1),
                          std::string(random.below(5), static_cast<char>('0' + edits))};
      wanted.replace(splice.offset, splice.replaced_bytes, splice.text);
      body.edit(splice);
      ASSERT_EQ(body.text(), wanted);
    }
    ASSERT_EQ(size_of(original, body.splices()), wanted.size());
  }
}

TEST(EditedBody, AnUneditedBodyIsNotCopied) {
  const std::string original = "{}";
  EXPECT_EQ(EditedBody(original, {}).text().data(), original.data());
}

}  // namespace
}  // namespace warmroute::prompt
