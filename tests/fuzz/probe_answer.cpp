#include "base/json.hpp"
#include "engines/answers.hpp"
#include "engines/chat_trials.hpp"
#include "target.hpp"
#include "wire/error_body.hpp"
#include "wire/model_list.hpp"
#include "wire/prompt_tokens.hpp"

using namespace warmroute::wire;

void fuzz(std::string_view input) {
  const auto report = warmroute::engines::read_metrics(input).report;
  require(report.kv_usage.value_or(0) >= 0 && report.kv_usage.value_or(0) <= 1);
  for (const auto* kind : warmroute::engines::kinds()) {
    if (kind->read_settings != nullptr) kind->read_settings(input);
    if (kind->cache_question.read != nullptr) kind->cache_question.read(input);
    if (kind->loaded_models.read != nullptr) kind->loaded_models.read(input);
  }
  warmroute::engines::read_release(input);
  warmroute::engines::read_rendering(input);
  for (const auto* kind : warmroute::engines::kinds()) {
    if (const auto read = kind->template_question.read_source) read(input);
  }
  if (const auto models = parse_model_list(input)) {
    const std::string body = model_list_body(*models);
    const auto again = parse_model_list(body);
    require(nlohmann::json::accept(body) && again && again->size() == models->size());
  }
  require(nlohmann::json::accept(openai_error_body({.code = "c", .message = std::string(input)})));
  read_token_ids(input);
  read_prompt_scope(input);
  using warmroute::PromptForm;
  const bool is_json = !warmroute::parse_json(input).is_null();
  for (const std::string& request :
       {retokenize_request(input), tokenize_request(input, PromptForm::chat, {}),
        tokenize_request(input, PromptForm::plain, {}), opening_request(input, PromptForm::responses)}) {
    require(request.empty() || !is_json || nlohmann::json::accept(request));
  }
}
