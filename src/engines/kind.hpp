#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/engine_report.hpp"
#include "base/template_order.hpp"
#include "prompt/reader.hpp"

namespace warmroute::wire {
struct ModelEntry;
struct StreamEnd;
}  // namespace warmroute::wire

namespace warmroute::engines {

class Metrics;

using Paths = std::span<const std::string_view>;

// Major, minor and patch. All are 0 if it is unknown.
using Release = std::array<std::uint32_t, 3>;

// A GET, and how to read its answer.
template <class Value>
struct Question {
  std::string_view path{};  // empty if the engine has none
  Value (*read)(std::string_view json) = nullptr;
};

// The answer has a flag that is named like the path.
struct SleepQuestion {
  std::string_view path;
  std::string_view state;
  std::string_view remedy;
};

// How tenants' caches are kept apart. An engine accepts and ignores a salt on the paths that are not listed.
struct Isolation {
  Paths salted_paths{};
  Release salts_first_since{};  // on chat, completions and Responses
  Release salts_all_since{};
  Paths uncached_paths{};  // where one that has no salt can be told to reuse nothing
};

// What following its KV events takes.
struct EventHabits {
  std::span<const std::string_view> tokenize_only_members{};  // /tokenize heeds them, and inference does not
  std::span<const std::string_view> template_members{};  // /tokenize overlooks them; chat hands them to the template
  // The cheapest request that makes it take a step, if it announces a reset only then.
  std::string_view step_path{};
  std::string_view step_body{};
};

// How one replica's prefill reaches another.
enum class HandoverStyle : std::uint8_t {
  none,
  transfer_params,  // in kv_transfer_params; any replica can also serve a request alone
  rooms,            // both legs name a bootstrap room; a replica with a role serves nothing else
};

// Those for inference and those that only read, each without /v1. "*" is one name.
// docs/reference/security.md lists them too.
struct Routes {
  Paths posted{};
  Paths put{};
  Paths read{};
  Paths deleted{};
};

// A route of its own for generating, whose prompt and reply are read.
struct NativeRoute {
  std::string_view path;
  prompt::Api api;
  const wire::StreamEnd* stream_end;
};

// How to learn the order of a model's chat template. The first target that answers a POST counts.
struct TemplateQuestion {
  Paths targets{};  // each renders a chat, as tokens or as text
  // Unless this is set: then each takes the model's name, and gives the template itself.
  TemplateOrder (*read_source)(std::string_view json) = nullptr;
};

// All that is particular to one kind of engine. Each is a file in kinds/.
struct Kind {
  std::string_view name{};   // for programs
  std::string_view title{};  // for people

  // How to know it.
  std::string_view owner{};  // of its models; if empty, it is known by having a release path
  Paths release_paths{};     // the first that it has gives "version"

  // How to probe it.
  Paths health_paths{};           // the first that it has is asked
  std::string_view trial_path{};  // makes it generate, where that alone shows whether it can
  std::span<const SleepQuestion> sleep_questions{};
  std::string_view sleep_metric{};
  bool starts_slowly = false;  // so that probes cannot miss a restart

  // How to read it.
  EngineReport (*read_metrics)(const Metrics& metrics) = nullptr;
  std::string_view metrics_advice{};                               // where it has none
  EngineReport (*read_settings)(std::string_view json) = nullptr;  // in the answer that gives its release
  Question<EngineReport> cache_question{};                         // where its metrics have no size
  Question<std::optional<std::vector<std::string>>> loaded_models{};
  TemplateQuestion template_question{};
  std::string_view implied_tag{};  // a model's name means the same without this ending

  // What it can do.
  Isolation isolation{};
  EventHabits events{};
  HandoverStyle handover = HandoverStyle::none;
  std::optional<Release> resumes_since{};  // streams give their token ids, and a chat can be given as such
  std::string_view resolving_path{};       // naming an adapter here may load it, and computes nothing

  Routes routes{};  // besides the common ones
  std::span<const NativeRoute> native_routes{};
};

// The routes of OpenAI's and Anthropic's APIs, and others that several kinds have.
extern const Routes common_routes;

// Of an engine that is none of kinds(), or has not said.
extern const Kind unknown;
// Of one that wants a key for its model list.
extern const Kind locked;

std::span<const Kind* const> kinds();
const Kind& kind_owning(std::string_view owner);

// Adds the aliases that the engine accepts and does not list.
void add_implied_names(const Kind& kind, std::span<wire::ModelEntry> models);

struct Build {
  const Kind* kind = &unknown;
  Release release{};

  auto operator<=>(const Build&) const = default;
};

// What one process has said of itself.
struct Identity {
  Build build;
  EngineReport settings;
};

struct Scrape {
  const Kind* kind = &unknown;  // whose names it has
  EngineReport report;
};

// Reads GET /metrics of any kind. Data-parallel ranks are added up, unless one is asked for.
Scrape read_metrics(std::string_view prometheus_text, std::optional<std::uint32_t> rank = {});

}  // namespace warmroute::engines
