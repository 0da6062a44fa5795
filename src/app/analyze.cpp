#include <fmt/core.h>

#include <cerrno>
#include <memory>
#include <system_error>

#include "analyze/analyzer.hpp"
#include "app/commands.hpp"
#include "sim/trace_lines.hpp"

namespace warmroute::app {
namespace {

struct AnalyzeArguments {
  std::string log;
  bool json = false;
};

Result<analyze::Report> read_log(const std::string& path) {
  sim::TraceLines lines(path, analyze::Analyzer::line_bytes_max);
  if (!lines.is_open()) return Error{std::generic_category().message(errno)};
  analyze::Analyzer analyzer;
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
  auto report = analyzer.report();
  if (report.requests > 0) return report;
  if (report.bad_lines == 0) return Error{"is empty; write one request body on each line"};
  const auto& [line, problem] = report.first_bad_lines.front();
  return Error{fmt::format("holds no request; line {}: {}", line, problem)};
}

int analyze_log(const AnalyzeArguments& arguments) {
  if (arguments.log.empty()) return fail(exit_usage, {"name a log of request bodies, or - for standard input"});
  const bool piped = arguments.log == "-";
  const auto report = read_log(piped ? "/dev/stdin" : arguments.log);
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
                  switch_option("--json", "Report as JSON", arguments->json)},
      .run = [arguments] { return analyze_log(*arguments); }};
}

}  // namespace warmroute::app
