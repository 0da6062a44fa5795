#include "lab/emulator/connector.hpp"

#include <gtest/gtest.h>

#include <utility>

#include "lab/emulator/tokenizer.hpp"
#include "lab/sim/engine.hpp"

namespace warmroute::emulator {
namespace {

// The GPU has room for one prompt and the CPU tier for two.
class CpuTier : public testing::Test {
 protected:
  static constexpr std::uint32_t prompt_tokens = 4001;

  // Gives the cached tokens and the seconds until the first token.
  std::pair<std::uint32_t, double> serve(std::uint64_t word) {
    Tokenizer tokenizer(0, settings_.engine.page_tokens, settings_.engine.cache_tokens);
    tokenizer.add_copies(word, prompt_tokens + 1);
    const sim::Job job{.id = ++last_job_, .chunks = std::move(tokenizer).take_pages(), .prompt_tokens = prompt_tokens};
    Sequence sequence;
    sequence.pages = job.chunks;
    connector_.add(job.id, std::move(sequence));
    const Time start = now_;
    EXPECT_TRUE(engine_.submit(job, start));
    now_ += 10s;
    sim::JobEvent last;
    while (const auto event = engine_.poll(now_)) last = *event;
    return {last.cached_tokens, to_seconds(last.time - start)};
  }

 private:
  Settings settings_{.engine = {.cache_tokens = prompt_tokens + 1}, .cpu_cache_tokens = 8000};
  Connector connector_{settings_, nullptr};
  sim::Engine engine_{settings_.engine, &connector_};
  sim::JobId last_job_ = 0;
  Time now_;
};

TEST_F(CpuTier, ALoadCountsAsCachedAndTakesLessTimeThanPrefill) {
  const auto miss = serve(1);
  const auto on_gpu = serve(1);
  serve(2);
  const auto on_cpu = serve(1);
  EXPECT_EQ(miss.first, 0);
  EXPECT_EQ(on_gpu.first, 4000);
  EXPECT_EQ(on_cpu.first, 4000);
  EXPECT_NEAR(on_cpu.second - on_gpu.second, 4000 * sim::EngineSettings().load_seconds, 1e-6);
  EXPECT_LT(on_cpu.second, miss.second / 4);
}

TEST_F(CpuTier, TheLeastRecentlyUsedPromptLeaves) {
  for (const std::uint64_t word : {1U, 2U, 1U, 3U}) serve(word);
  EXPECT_EQ(serve(1).first, 4000);
  EXPECT_EQ(serve(2).first, 0);
}

}  // namespace
}  // namespace warmroute::emulator
