#include <gtest/gtest.h>

#include "engines/kind.hpp"
#include "wire/prometheus_text.hpp"

namespace warmroute::engines {
namespace {

using wire::Sample;
using wire::Samples;

EngineReport read_engine_metrics(std::string_view text, std::optional<std::uint32_t> rank = {}) {
  return read_metrics(text, rank).report;
}

EngineReport read_llama_props(std::string_view json) { return kind_owning("llamacpp").cache_question.read(json); }

TEST(PrometheusText, ReadsOddLabelsAndSkipsBadLines) {
  Samples samples("# HELP a 1\n\nbad\nbad{x=\"1\" 2\nbad 1x\n a{x=\"y=\\\"},\\\\\\n\", y=\"2\",} +1.5e3 1700\r\nb 2");
  const auto first = samples.next().value_or(Sample{});
  EXPECT_EQ(first.name, "a");
  EXPECT_EQ(first.value, 1500);
  EXPECT_EQ(first.label("x"), "y=\"},\\\n");
  EXPECT_EQ(first.label("y"), "2");
  EXPECT_EQ(first.label("z"), std::nullopt);
  EXPECT_EQ(samples.next().value_or(Sample{}).name, "b");
  EXPECT_FALSE(samples.next());
}

TEST(EngineMetrics, AddsUpVllmsRanksButNotItsRepeatedCacheSize) {
  const EngineReport expected{.cache_tokens = 1600,
                              .page_tokens = 16,
                              .prefix_caching = true,
                              .running = 5,
                              .waiting = 1,
                              .kv_usage = 0.5,
                              .prompt_tokens_total = 3000,
                              .cached_tokens_total = 30,
                              .started_at = 1.7e9};
  EXPECT_EQ(read_engine_metrics(R"(process_start_time_seconds 1.7e+09
vllm:cache_config_info{block_size="16",enable_prefix_caching="True",engine="0",num_gpu_blocks="100"} 1.0
vllm:cache_config_info{block_size="16",enable_prefix_caching="True",engine="1",num_gpu_blocks="100"} 1.0
vllm:num_requests_running{engine="0"} 2.0
vllm:num_requests_running{engine="1"} 3.0
vllm:num_requests_waiting{engine="0"} 1.0
vllm:kv_cache_usage_perc{engine="0"} 0.25
vllm:kv_cache_usage_perc{engine="1"} 0.75
vllm:prefix_cache_queries_total{engine="0"} 1000.0
vllm:prefix_cache_queries_total{engine="1"} 2000.0
vllm:prefix_cache_hits_total{engine="0"} 10.0
vllm:prefix_cache_hits_total{engine="1"} 20.0
vllm:gpu_prefix_cache_hits_total{engine="1"} 20.0
)"),
            expected);
}

TEST(EngineMetrics, ReadsOneRankAlone) {
  const EngineReport expected{.page_tokens = 16, .running = 3, .started_at = 5};
  auto report = read_engine_metrics(R"(process_start_time_seconds 5
vllm:cache_config_info{block_size="16",engine="0",num_gpu_blocks="100"} 1
vllm:cache_config_info{block_size="16",engine="1",num_gpu_blocks="100"} 1
vllm:num_requests_running{engine="0"} 2
vllm:num_requests_running{engine="1"} 3
vllm:num_requests_waiting 9
)",
                                    1);
  EXPECT_EQ(report.cache_tokens, 800);
  report.cache_tokens.reset();
  EXPECT_EQ(report, expected);
}

TEST(EngineMetrics, VllmsCountOfTokensIsEachRanksOwn) {
  const char* text = R"(vllm:cache_config_info{engine="0",kv_cache_size_tokens="700"} 1
vllm:cache_config_info{engine="1",kv_cache_size_tokens="700"} 1
)";
  EXPECT_EQ(read_engine_metrics(text, 0).cache_tokens, 700);
  EXPECT_EQ(read_engine_metrics(text).cache_tokens, 1400);
}

TEST(EngineMetrics, ReadsVllmsOldNames) {
  const EngineReport expected{
      .page_tokens = 16, .prefix_caching = false, .kv_usage = 0.5, .prompt_tokens_total = 9, .cached_tokens_total = 0};
  EXPECT_EQ(read_engine_metrics(R"(
vllm:cache_config_info{block_size="16",enable_prefix_caching="False",num_gpu_blocks="None"} 1.0
vllm:gpu_cache_usage_perc 0.5
vllm:gpu_prefix_cache_queries_total 9
vllm:gpu_prefix_cache_hits_total 0
)"),
            expected);
}

TEST(EngineMetrics, PrefersAHybridModelsOwnCapacity) {
  EXPECT_EQ(read_engine_metrics(
                R"(vllm:cache_config_info{block_size="528",num_gpu_blocks="9",kv_cache_size_tokens="1200"} 1)")
                .cache_tokens,
            1200);
}

TEST(EngineMetrics, CountsEachOfSglangsDataParallelRanksOnce) {
  const EngineReport expected{.cache_tokens = 600,
                              .page_tokens = 2,
                              .running = 7,
                              .waiting = 0,
                              .kv_usage = 0.25,
                              .prompt_tokens_total = 90,
                              .cached_tokens_total = 40,
                              .requests_total = 0};
  EXPECT_EQ(read_engine_metrics(R"(sglang:page_size{dp_rank="0"} 2
sglang:num_pages{dp_rank="0",tp_rank="0"} 100
sglang:num_pages{dp_rank="0",tp_rank="1"} 100
sglang:num_pages{dp_rank="1",tp_rank="0"} 200
sglang:num_running_reqs{dp_rank="0",tp_rank="0"} 3
sglang:num_running_reqs{dp_rank="0",tp_rank="1"} 3
sglang:num_running_reqs{dp_rank="1",tp_rank="0"} 4
sglang:num_queue_reqs 0
sglang:token_usage 0.25
sglang:prompt_tokens_total 90
sglang:cached_tokens_total{cache_source="device"} 30
sglang:cached_tokens_total{cache_source="host"} 10
)"),
            expected);
  EXPECT_EQ(read_engine_metrics(R"(sglang:cache_config_info{page_size="4",num_pages="10"} 1)").cache_tokens, 40);
  EXPECT_EQ(read_engine_metrics("sglang:max_total_num_tokens 50").cache_tokens, 50);
}

TEST(EngineMetrics, LlamaCppsPromptTotalNeedsItsCachedTotal) {
  const std::string text =
      "llamacpp:requests_processing 1\nllamacpp:requests_deferred 2\nllamacpp:prompt_tokens_total 10\n";
  EXPECT_EQ(read_engine_metrics(text), (EngineReport{.running = 1, .waiting = 2}));
  EXPECT_EQ(read_engine_metrics(text + "llamacpp:prompt_tokens_cached_total 30").prompt_tokens_total, 40);
}

TEST(EngineMetrics, NonsenseIsUnknown) {
  for (const char* text : {"", "<html>", R"([{"a":1}])", "vllm:num_requests_running NaN", "sglang:token_usage +Inf",
                           "vllm:num_requests_running -1", "vllm:num_requests_running 1e30",
                           R"(vllm:cache_config_info{block_size="inf",num_gpu_blocks="nan} 1)"}) {
    EXPECT_EQ(read_engine_metrics(text), EngineReport{}) << text;
  }
}

TEST(EngineMetrics, SglangsCountersAreZeroUntilTheyAppear) {
  const auto report = read_engine_metrics("sglang:max_total_num_tokens 50\nsglang:prompt_tokens_total 7");
  EXPECT_EQ(report.prompt_tokens_total, 7);
  EXPECT_EQ(report.cached_tokens_total, 0);
  EXPECT_EQ(read_engine_metrics(R"(sglang:max_total_num_tokens{dp_rank="0"} 50)", 0).cached_tokens_total, std::nullopt);
}

TEST(SglangSettings, GiveTheCachesSizeWithoutMetrics) {
  const auto read = kind_owning("sglang").read_settings;
  EXPECT_EQ(read(R"({"page_size":64,"dp_size":1,"max_total_num_tokens":8192,"disable_radix_cache":false})"),
            (EngineReport{.cache_tokens = 8192, .page_tokens = 64}));
  EXPECT_EQ(read(R"({"dp_size":2,"max_total_num_tokens":8192,"disable_radix_cache":true})"),
            (EngineReport{.prefix_caching = false}));
}

TEST(Kinds, EachCanBeKnownAndProbed) {
  for (const Kind* kind : kinds()) {
    EXPECT_FALSE(kind->name.empty() || kind->title.empty());
    EXPECT_FALSE(kind->health_paths.empty()) << kind->name;
    EXPECT_TRUE(kind->owner.empty() ? !kind->release_paths.empty() : &kind_owning(kind->owner) == kind) << kind->name;
    EXPECT_TRUE(kind->isolation.salted_paths.empty() || !kind->release_paths.empty()) << kind->name;
  }
  EXPECT_EQ(&kind_owning(""), &unknown);
}

TEST(LlamaProps, GiveSlotsAndTheirTotalSize) {
  EXPECT_EQ(read_llama_props(R"({"default_generation_settings":{"n_ctx":4096},"total_slots":2})"),
            (EngineReport{.cache_tokens = 8192, .page_tokens = 1, .slots = 2}));
  for (const char* json : {"", "[]", "Not Found", R"({"total_slots":-1})", R"({"total_slots":"2"})"}) {
    EXPECT_EQ(read_llama_props(json), EngineReport{}) << json;
  }
}

}  // namespace
}  // namespace warmroute::engines
