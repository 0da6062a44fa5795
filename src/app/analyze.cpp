#include <fmt/core.h>

#include <cerrno>
#include <future>
#include <memory>
#include <system_error>

#include "analyze/analyzer.hpp"
#include "app/api_key.hpp"
#include "app/commands.hpp"
#include "app/workload_options.hpp"
#include "lab/sim/trace_lines.hpp"
#include "net/loop.hpp"
#include "runtime/model_names.hpp"
#include "watch/engine_probe.hpp"
#include "watch/template_probe.hpp"

namespace warmroute::app {
namespace {

struct AnalyzeArguments {
  std::string log;
  std::string tools;
  std::string engine;
  std::string api_key_variable;
  bool json = false;
};

// In the order of TemplateOrder::Tools, behind `unknown`.
const std::vector<std::string> tool_places{"first", "after-system", "last", "omitted"};

Task<Result<prompt::Models>> ask_about_models(const pool::Backend& backend) {
  watch::Prober prober(backend);
  const auto listing = co_await prober.get("/v1/models");
  if (!watch::is_ok(listing)) co_return Error{"GET /v1/models failed: " + watch::describe(listing)};
  auto models = wire::parse_model_list(listing->body);
  if (!models) co_return models.error();
  watch::EngineProbe engine;
  co_await engine.identify(prober, *models);
  const engines::Kind& kind = *engine.identity().build.kind;
  engines::add_implied_names(kind, *models);
  for (wire::ModelEntry& model : *models) model.order = co_await watch::ask_for_template_order(prober, kind, model.id);
  if (std::ranges::all_of(*models, [](const auto& model) { return model.order == TemplateOrder(); })) {
    co_return Error{"the engine does not tell how its chat template orders a prompt"};
  }
  co_return runtime::traits_of({&*models, 1});
}

Task<> deliver_models(pool::Backend backend, std::promise<Result<prompt::Models>> promise) {
  auto models = co_await ask_about_models(backend);
  promise.set_value(std::move(models));
}

Result<prompt::Models> models_of_engine(const AnalyzeArguments& arguments) {
  const auto url = parse_url(arguments.engine);
  if (!url) return url.error();
  const auto key = api_key_in(arguments.api_key_variable);
  if (!key) return key.error();
  std::promise<Result<prompt::Models>> promise;
  auto future = promise.get_future();
  net::Loop loop("analyze");
  loop.spawn(deliver_models({.name = "", .url = *url, .api_key = *key, .tls = net::tls_context_for(*url, {})},
                            std::move(promise)));
  return future.get();
}

Result<prompt::Models> models_for(const AnalyzeArguments& arguments) {
  if (!arguments.engine.empty()) {
    if (!arguments.tools.empty()) return Error{"give --engine or --tools, not both"};
    auto models = models_of_engine(arguments);
    if (models) return models;
    return Error{fmt::format("--engine: {}; check the URL and --api-key-env, or give --tools", models.error().message)};
  }
  prompt::Models models;
  if (arguments.tools.empty()) return models;
  if (const auto known = check_name("place for tools", arguments.tools, tool_places); !known) return known.error();
  const auto index = std::ranges::find(tool_places, arguments.tools) - tool_places.begin();
  models.unlisted.order.tools = static_cast<TemplateOrder::Tools>(index + 1);
  return models;
}

Result<analyze::Report> read_log(const std::string& path, prompt::Models models) {
  sim::TraceLines lines(path, analyze::Analyzer::line_bytes_max);
  if (!lines.is_open()) return Error{std::generic_category().message(errno)};
  analyze::Analyzer analyzer(std::move(models));
  for (;;) {
    const auto text = lines.next();
    if (!text) {
      if (lines.is_unreadable()) return text.error();
      analyzer.add_bad_line(lines.number(), text.error());
    } else if (text->empty()) {
      break;
    } else {
      analyzer.add_line(lines.number(), *text);
    }
  }
  if (const std::string note = lines.note(); !note.empty()) fmt::print(stderr, "{}\n", note);
  auto report = analyzer.report();
  if (report.requests > 0) return report;
  if (report.bad_lines == 0) return Error{"is empty; write one request body on each line"};
  const auto& [line, problem] = report.first_bad_lines.front();
  return Error{fmt::format("holds no request; line {}: {}", line, problem)};
}

int analyze_log(const AnalyzeArguments& arguments) {
  if (arguments.log.empty()) return fail(exit_usage, {"name a log of request bodies, or - for standard input"});
  auto models = models_for(arguments);
  if (!models) return fail(exit_usage, models.error());
  const bool piped = arguments.log == "-";
  const auto report = read_log(piped ? "/dev/stdin" : arguments.log, std::move(*models));
  if (!report) {
    return fail(exit_failure,
                {fmt::format("{}: {}", piped ? "standard input" : arguments.log, report.error().message)});
  }
  fmt::print("{}", arguments.json ? to_json(*report) : to_text(*report));
  return exit_success;
}

}  // namespace

Command analyze_command() {
  auto arguments = std::make_shared<AnalyzeArguments>();
  return {
      .name = "analyze",
      .summary = "Find what breaks prefixes in a log of requests, and what fixing it would gain",
      .example = "warmroute analyze requests.jsonl\nzcat requests.jsonl.gz | warmroute analyze - --json",
      .options = {text_option("LOG", "LOG",
                              "JSON Lines of request bodies, bare or in OpenAI's batch format; - for standard input",
                              arguments->log),
                  text_option("--engine", "URL", "An engine to ask how its chat templates order a prompt",
                              arguments->engine),
                  text_option("--api-key-env", "NAME", "The environment variable that holds that engine's key",
                              arguments->api_key_variable),
                  with_choices(text_option("--tools", "PLACE",
                                           "Where the template prints tools: first, after-system, last or omitted",
                                           arguments->tools),
                               tool_places),
                  switch_option("--json", "Report as JSON", arguments->json)},
      .run = [arguments] { return analyze_log(*arguments); }};
}

}  // namespace warmroute::app
