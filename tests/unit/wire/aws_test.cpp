#include <gtest/gtest.h>

#include "wire/event_stream.hpp"

namespace warmroute::wire {
namespace {

using namespace std::string_view_literals;

TEST(EventStream, APartHasTheBytesThatTheSdksAccept) {
  std::string frame;
  append_payload_parts(frame, "hi");
  EXPECT_EQ(frame.size(), 107);
  EXPECT_TRUE(frame.starts_with("\x00\x00\x00\x6b\x00\x00\x00\x59\x99\x77\x70\x65"sv));
  EXPECT_TRUE(frame.ends_with("hi\xf0\xe1\x0a\x16"sv));
}

TEST(EventStream, NoBytesMakeNoPart) {
  std::string frames;
  append_payload_parts(frames, "");
  EXPECT_EQ(frames, "");
}

}  // namespace
}  // namespace warmroute::wire
