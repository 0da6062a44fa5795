#include <algorithm>

#include "base/json.hpp"
#include "engines/kind.hpp"
#include "wire/reply_reader.hpp"

namespace warmroute::engines {
namespace ollama_parts {
namespace {

// Its models are owned by whoever published them, so this path tells it from other servers. It has no /health.
constexpr auto version_paths = std::to_array<std::string_view>({"/api/version"});

constexpr auto posted_paths =
    std::to_array<std::string_view>({"/api/chat", "/api/embed", "/api/embeddings", "/api/generate", "/api/show"});
constexpr auto read_paths = std::to_array<std::string_view>({"/api/ps", "/api/tags", "/api/version"});

std::optional<std::vector<std::string>> read_loaded(std::string_view json) {
  const Json running = parse_json(json);
  if (!json_at(running, "models").is_array()) return std::nullopt;
  std::vector<std::string> loaded;
  for (const Json& model : json_items(json_at(running, "models"))) {
    if (const auto name = json_as<std::string_view>(json_at(model, "name"))) loaded.emplace_back(*name);
  }
  return loaded;
}

// Where a Go template first prints each part.
struct Places {
  std::size_t system = std::string_view::npos;
  std::size_t tools = std::string_view::npos;
  std::size_t content = std::string_view::npos;
  std::size_t turns = std::string_view::npos;  // the loop that prints the content

  void note(std::string_view action, std::size_t at) {
    const auto has = [action](std::string_view word) { return action.find(word) != std::string_view::npos; };
    const bool loops = action.starts_with("range");
    if (action.starts_with("if") || action.starts_with("else") || action.starts_with("/*")) return;
    if (!loops && action.starts_with('$') && has("= ")) return;
    if (has(".System")) system = std::min(system, at);
    if (has(".Tools")) tools = std::min(tools, at);
    if (has(".Content")) content = std::min(content, at);
    if (loops && has(".Messages") && at < content) turns = at;
  }
};

Places places_in(std::string_view source) {
  Places places;
  for (auto at = source.find("{{"); at != std::string_view::npos;) {
    const std::size_t start = source.find_first_not_of("{- \t\r\n", at);
    const std::size_t end = source.find("}}", start);
    if (end == std::string_view::npos) break;
    places.note(source.substr(start, end - start), at);
    at = source.find("{{", end);
  }
  return places;
}

// Rendering a chat would load the model. One whose renderer is built into Ollama has a template that tells nothing.
TemplateOrder read_template(std::string_view json) {
  using enum TemplateOrder::Tools;
  constexpr std::size_t nowhere = std::string_view::npos;
  const Json shown = parse_json(json);
  const auto source = json_as<std::string_view>(json_at(shown, "template")).value_or("");
  const Places at = places_in(source);
  if (at.turns == nowhere && at.system == nowhere) return {};
  if (source.find(".Tools") == nowhere) return {.tools = omitted};
  if (at.tools == nowhere || at.turns == nowhere) return {};
  if (at.tools < at.turns) return {.tools = at.system < at.tools ? after_system : first};
  if (at.system == nowhere) return {};
  return {.tools = before_last_user, .system_in_last_user = at.system > at.turns};
}

constexpr auto template_targets = std::to_array<std::string_view>({"/api/show?template"});
constexpr std::array native_routes{NativeRoute{"/api/chat", prompt::Api::ollama_chat, &wire::done_line},
                                   NativeRoute{"/api/generate", prompt::Api::ollama_generate, &wire::done_line}};

}  // namespace
}  // namespace ollama_parts

extern constinit const Kind ollama{
    .name = "ollama",
    .title = "Ollama",
    .release_paths = ollama_parts::version_paths,
    .health_paths = ollama_parts::version_paths,
    .loaded_models = {.path = "/api/ps", .read = ollama_parts::read_loaded},
    .template_question = {.targets = ollama_parts::template_targets, .read_source = ollama_parts::read_template},
    .implied_tag = ":latest",
    .routes = {.posted = ollama_parts::posted_paths, .read = ollama_parts::read_paths},
    .native_routes = ollama_parts::native_routes,
};

}  // namespace warmroute::engines
