// The engines' own routes, which each kind's file names.

#include "apis/apis.hpp"
#include "engines/kind.hpp"
#include "wire/json_text.hpp"

namespace warmroute::apis {
namespace {

std::string error_object(const wire::Problem& problem) {
  return R"({"error":)" + wire::json_string(problem.message) + R"(,"code":)" + wire::json_string(problem.code) + "}";
}

// The clients of a stream of lines read an error as one text.
constexpr Dialect lines_dialect{
    .error_reply = [](const wire::Problem& problem,
                      std::string_view) { return ErrorReply{.status = problem.status, .body = error_object(problem)}; },
    .error_event = [](const wire::Problem& problem) { return error_object(problem) + '\n'; }};

}  // namespace

std::unique_ptr<Call> native_call(const Call::Context& context) {
  const std::string& method = context.request.method;
  if (method != "POST" && method != "PUT") return nullptr;
  for (const engines::Kind* kind : engines::kinds()) {
    for (const engines::NativeRoute& native : kind->native_routes) {
      if (native.path != bare_path(context.request)) continue;
      const Route route{.name = "native", .api = native.api, .stream_end = native.stream_end, .is_native = true};
      return std::make_unique<Call>(context, route, route.streams_lines() ? lines_dialect : Dialect());
    }
  }
  return nullptr;
}

}  // namespace warmroute::apis
