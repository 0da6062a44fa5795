#include "telemetry/recorder.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace warmroute::telemetry {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

class Recording : public testing::Test {
 protected:
  void SetUp() override { std::filesystem::create_directories(folder_); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  [[nodiscard]] std::string path(const std::string& name) const { return folder_ + "/" + name; }

  [[nodiscard]] std::vector<std::string> lines_of(const std::string& name) const {
    std::ifstream file(path(name));
    std::vector<std::string> lines;
    for (std::string line; std::getline(file, line);) lines.push_back(line);
    return lines;
  }

 private:
  std::string folder_ = testing::TempDir() + "recording-" + std::to_string(getpid());
};

Fingerprint prompt() {
  return {.blocks = {{.hash = 1, .end_bytes = 256}, {.hash = 2, .end_bytes = 400}}, .size_bytes = 400};
}

TEST_F(Recording, LengthsThatNoEngineGaveAreEstimatedAndMarked) {
  {
    const auto recorder = std::move(*Recorder::open(path("a")));
    recorder->add(Clock::now(), prompt(), {.status = 200, .usage = {.prompt_tokens = 200, .output_tokens = 3}});
    recorder->add(Clock::now(), prompt(), {.status = 200, .usage = {.output_events = 9}});
    recorder->add(Clock::now(), prompt(), {.status = 400});
  }
  EXPECT_THAT(lines_of("a"),
              ElementsAre(R"({"warmroute_trace":1})", HasSubstr(R"("input_length":200,"output_length":3,"hash_ids")"),
                          HasSubstr(R"(:199,"output_length":9,"estimated":["input_length","output_length"])")));
  EXPECT_THAT(lines_of("a")[1], EndsWith(R"("block_bytes":[256,144]})"));
}

TEST_F(Recording, EachHasItsOwnKeyAndItsOwnFile) {
  for (int run = 0; run < 2; ++run) {
    const auto recorder = std::move(*Recorder::open(path("a")));
    for (int request = 0; request < 2; ++request) recorder->add(Clock::now(), prompt(), {});
  }
  const auto first = lines_of("a");
  const std::string ids = first.at(1).substr(first.at(1).find("hash_ids"));
  EXPECT_THAT(first.at(2), EndsWith(ids));
  EXPECT_THAT(lines_of("a.1").at(1), Not(EndsWith(ids)));
}

TEST_F(Recording, WhatTheQueueCannotHoldIsCountedInTheFile) {
  {
    const auto recorder = std::move(*Recorder::open(path("a"), /*queued_bytes_max=*/16));
    recorder->add(Clock::now(), prompt(), {});
    EXPECT_EQ(recorder->dropped_lines(), 1);
  }
  EXPECT_THAT(lines_of("a"), ElementsAre(testing::_, R"({"dropped":1})"));
}

TEST_F(Recording, APathThatCannotBeWrittenIsExplained) {
  EXPECT_THAT(Recorder::open(path("missing/a")).error().message, HasSubstr("missing/a: No such file"));
  EXPECT_THAT(Recorder::open(path("")).error().message, HasSubstr("not a regular file"));
}

}  // namespace
}  // namespace warmroute::telemetry
