#include <gtest/gtest.h>

#include "support.hpp"

namespace warmroute::prompt {
namespace {

const std::string picture = R"({"role":"user","content":[{"type":"image_url","image_url":{"url":"a"}}]})";

// State files and shared state hold such hashes.
TEST(Hashes, ThoseOfOrdinaryRequestsNeverChange) {
  const Models models{.named = {{"m", {.cache_name = "m", .order = {.tools = TemplateOrder::Tools::after_system}}}}};
  const auto last = [&models](Api api, const std::string& members) {
    return shared_reader().read(api, Padded(R"({"model":"m",)" + members + "}"), {}, models).blocks.back().hash;
  };
  EXPECT_EQ(last(Api::chat, R"("messages":[{"role":"system","content":"a"},)" + user("b") + "]"),
            16496736520994643735U);
  EXPECT_EQ(last(Api::completions, R"("prompt":"a","cache_salt":"b")"), 10559669734907728845U);
  EXPECT_EQ(last(Api::completions, R"("prompt":[1,2,3])"), 8088398368531147722U);
}

TEST(Names, AllOfAModelsHashAlikeAndKeepTheirOwnForRouting) {
  const Models models{.named = {{"", {R"(C:\a)"}}, {R"(C:\a)", {R"(C:\a)"}}, {"b", {R"(C:\a)"}}, {"c", {"c"}}}};
  const auto named = [](const std::string& name, const Models& known) {
    return shared_reader().read(Api::completions, Padded(R"({"prompt":"hi","model":")" + name + "\"}"), "s", known);
  };
  const Fingerprint first = named(R"(C:\\a)", {});
  for (const char* name : {"", R"(C:\\a)", "b"}) {
    EXPECT_TRUE(same_prompt(named(name, models), first)) << name;
    EXPECT_EQ(named(name, models).hint, first.hint) << name;
  }
  EXPECT_EQ(named("b", models).model, "b");
  EXPECT_FALSE(same_prompt(named("c", models), first));
  EXPECT_FALSE(same_prompt(named("unlisted", models), first));
}

TEST(Options, OfReasoningOnlyItsEffortAndItsSwitchCount) {
  const auto with = [](const std::string& members) { return chat(user("hi"), members); };
  EXPECT_TRUE(
      same_prompt(with(R"("reasoning":{"effort":"low","summary":"auto"},)"), with(R"("reasoning_effort":"low",)")));
  EXPECT_TRUE(same_prompt(with(R"("reasoning":{"summary":"auto"},"output_config":{"format":{"a":1}},)"), with("")));
  EXPECT_TRUE(same_prompt(with(R"("thinking":{"type":"enabled","budget_tokens":1024},)"),
                          with(R"("thinking":{"type":"adaptive"},)")));
  EXPECT_FALSE(same_prompt(with(R"("thinking":{"type":"enabled"},)"), with(R"("thinking":{"type":"disabled"},)")));
  EXPECT_FALSE(same_prompt(with(R"("output_config":{"effort":"low"},)"), with(R"("output_config":{"effort":"max"},)")));
}

TEST(Options, ThoseOfMediaChangeThePromptFromTheMediaOn) {
  const std::string turns = user("look") + "," + picture;
  for (const char* members : {R"("mm_processor_kwargs":{"a":1},)", R"("max_dynamic_patch":2,)"}) {
    EXPECT_EQ(shared_blocks(chat(turns), chat(turns, members)), 2) << members;  // the text, and the next turn's role
    EXPECT_TRUE(same_prompt(chat(user("hi")), chat(user("hi"), members))) << members;
  }
}

TEST(Options, AnEngineMaySkipItsCacheForSome) {
  const auto skips = [](Api api, const std::string& members) {
    const std::string prompt =
        api == Api::chat ? R"("messages":[)" + user("hi") + "]" : R"("prompt":"a","text":"a","token_ids":[1])";
    return read(api, "{" + members + prompt + "}").may_skip_cache;
  };
  const std::tuple<Api, const char*, bool> cases[] = {
      {Api::chat, "", false},
      {Api::chat, R"("prompt_logprobs":0,)", true},
      {Api::chat, R"("prompt_logprobs":null,"logprobs":true,"echo":false,"use_beam_search":false,)", false},
      {Api::chat, R"("echo":true,)", true},
      {Api::chat, R"("cache_prompt":false,)", true},
      {Api::chat, R"("cache_prompt":true,"id_slot":-1,)", false},
      {Api::chat, R"("truncate_prompt_tokens":100,)", true},
      {Api::completions, R"("echo":true,)", false},
      {Api::completions, R"("logprobs":1,)", false},
      {Api::completions, R"("echo":true,"logprobs":0,)", true},
      {Api::generate, R"("return_logprob":true,)", false},
      {Api::generate, R"("return_logprob":true,"logprob_start_len":-1,)", false},
      {Api::generate, R"("return_logprob":true,"logprob_start_len":0,)", true},
      {Api::generate, R"("image_data":"a.png",)", true},
      {Api::token_generate, R"("sampling_params":{"prompt_logprobs":1},)", true},
      {Api::token_generate, R"("sampling_params":{"logprobs":1},)", false},
      {Api::llama_completion, R"("id_slot":0,)", true}};
  for (const auto& [api, members, expected] : cases) EXPECT_EQ(skips(api, members), expected) << members;
  EXPECT_TRUE(chat(picture).may_skip_cache);
  EXPECT_FALSE(chat(user("hi")).may_skip_cache);
}

TEST(Native, ARawPromptHashesAlikeOnEveryRoute) {
  for (const auto& [api, body] :
       {std::pair{Api::generate, R"({"text":"hi"})"}, {Api::llama_completion, R"({"prompt":"hi"})"}}) {
    EXPECT_TRUE(same_prompt(read(api, body), completion(R"("hi")"))) << body;
  }
  for (const auto& [api, body] : {std::pair{Api::generate, R"({"input_ids":[1,2]})"},
                                  {Api::token_generate, R"({"token_ids":[1,2]})"},
                                  {Api::chat, R"({"input_ids":[1,2],"messages":[{"role":"user","content":"x"}]})"}}) {
    EXPECT_TRUE(same_prompt(read(api, body), completion("[1,2]"))) << body;
    EXPECT_TRUE(read(api, body).token_ids) << body;
  }
  EXPECT_TRUE(same_prompt(read(Api::generate, R"({"input_ids":[[1,2],[3]]})"), completion("[[1,2],[3]]")));
  EXPECT_FALSE(read(Api::llama_completion, R"({"prompt":[1,"hi"]})").blocks.empty());
}

TEST(Native, EachHasItsOwnLimitAndOllamaStreamsUnlessToldNotTo) {
  EXPECT_EQ(read(Api::generate, R"({"sampling_params":{"max_new_tokens":7}})").output_tokens_max, 7);
  EXPECT_EQ(read(Api::token_generate, R"({"sampling_params":{"max_tokens":7}})").output_tokens_max, 7);
  EXPECT_EQ(read(Api::llama_completion, R"({"n_predict":7})").output_tokens_max, 7);
  EXPECT_EQ(read(Api::ollama_chat, R"({"options":{"num_predict":-1}})").output_tokens_max, 0);
  EXPECT_EQ(read(Api::ollama_generate, R"({"options":{"num_predict":7}})").output_tokens_max, 7);
  EXPECT_TRUE(read(Api::ollama_chat, "{}").stream);
  EXPECT_FALSE(read(Api::ollama_chat, R"({"stream":false})").stream);
  EXPECT_FALSE(read(Api::generate, "{}").stream);
}

TEST(Native, OllamasContextGrowsLikeAConversation) {
  const auto turn = [](std::size_t ids) {
    return read(Api::ollama_generate, R"({"prompt":"hi","context":[)" + repeat("1,", ids - 1) + "1]}");
  };
  EXPECT_EQ(shared_blocks(turn(130), turn(200)), 2);
  EXPECT_FALSE(turn(130).token_ids);
}

}  // namespace
}  // namespace warmroute::prompt
