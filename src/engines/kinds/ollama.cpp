#include "engines/document.hpp"
#include "engines/kind.hpp"

namespace warmroute::engines {
namespace ollama_parts {
namespace {

// Its models are owned by whoever published them, so this path tells it from other servers. It has no /health.
constexpr auto version_paths = std::to_array<std::string_view>({"/api/version"});

constexpr auto posted_paths =
    std::to_array<std::string_view>({"/api/chat", "/api/embed", "/api/embeddings", "/api/generate", "/api/show"});
constexpr auto read_paths = std::to_array<std::string_view>({"/api/ps", "/api/tags", "/api/version"});

std::optional<std::vector<std::string>> read_loaded(std::string_view json) {
  const Document running(json);
  simdjson::dom::array models;
  if (running.root()["models"].get(models) != simdjson::SUCCESS) return std::nullopt;
  std::vector<std::string> loaded;
  for (const simdjson::dom::element model : models) {
    if (std::string_view name; model["name"].get(name) == simdjson::SUCCESS) loaded.emplace_back(name);
  }
  return loaded;
}

}  // namespace
}  // namespace ollama_parts

extern constinit const Kind ollama{
    .name = "ollama",
    .title = "Ollama",
    .release_paths = ollama_parts::version_paths,
    .health_paths = ollama_parts::version_paths,
    .loaded_models = {.path = "/api/ps", .read = ollama_parts::read_loaded},
    .routes = {.posted = ollama_parts::posted_paths, .read = ollama_parts::read_paths},
};

}  // namespace warmroute::engines
