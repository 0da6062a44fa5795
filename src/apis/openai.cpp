// OpenAI's stateless routes, which need no more than Call gives.

#include <array>

#include "apis/apis.hpp"

namespace warmroute::apis {
namespace {

constexpr auto routes = std::to_array<std::pair<std::string_view, Route>>({
    {"/chat/completions", chat_route},
    {"/completions", completions_route},
    {"/embeddings", embeddings_route},
    {"/rerank", rerank_route},
    {"/reranking", rerank_route},
    {"/v2/rerank", rerank_route},
});

}  // namespace

std::unique_ptr<Call> openai_call(const Call::Context& context) {
  if (context.request.method != "POST") return nullptr;
  for (const auto& [path, route] : routes) {
    if (path == bare_path(context.request)) return std::make_unique<Call>(context, route);
  }
  return nullptr;
}

}  // namespace warmroute::apis
