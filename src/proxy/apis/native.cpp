// The engines' own routes, which each kind's file names.

#include "engines/kind.hpp"
#include "proxy/apis/apis.hpp"
#include "wire/json_text.hpp"

namespace warmroute::proxy {
namespace {

// The clients of a stream of lines read an error as one text.
class LinesCall : public Call {
 public:
  using Call::Call;

  [[nodiscard]] ErrorReply error_reply(const wire::Problem& problem, std::string_view /*request_id*/) const override {
    return {.status = problem.status, .body = error_object(problem)};
  }

  [[nodiscard]] std::string error_event(const wire::Problem& problem) const override {
    return error_object(problem) + '\n';
  }

 private:
  static std::string error_object(const wire::Problem& problem) {
    return R"({"error":)" + wire::json_string(problem.message) + R"(,"code":)" + wire::json_string(problem.code) + "}";
  }
};

}  // namespace

std::unique_ptr<Call> native_call(const Call::Context& context) {
  const std::string& method = context.request.method;
  if (method != "POST" && method != "PUT") return nullptr;
  for (const engines::Kind* kind : engines::kinds()) {
    for (const engines::NativeRoute& native : kind->native_routes) {
      if (native.path != bare_path(context.request)) continue;
      const Route route{.name = "native", .api = native.api, .stream_end = native.stream_end, .is_native = true};
      if (route.streams_lines()) return std::make_unique<LinesCall>(context, route);
      return std::make_unique<Call>(context, route);
    }
  }
  return nullptr;
}

}  // namespace warmroute::proxy
