#include <nlohmann/json.hpp>

#include "target.hpp"
#include "wire/engine_report.hpp"
#include "wire/error_body.hpp"
#include "wire/model_list.hpp"

using namespace warmroute::wire;

void fuzz(std::string_view input) {
  const auto report = read_engine_metrics(input);
  require(report.kv_usage.value_or(0) >= 0 && report.kv_usage.value_or(0) <= 1);
  read_llama_props(input);
  read_release(input);
  if (const auto models = parse_model_list(input)) {
    const auto again = parse_model_list(model_list_body(*models));
    require(again && again->size() == models->size());
  }
  require(nlohmann::json::accept(openai_error_body({.code = "c", .message = std::string(input)})));
}
