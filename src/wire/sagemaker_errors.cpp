#include "wire/sagemaker_errors.hpp"

#include <fmt/core.h>

#include "wire/event_stream.hpp"
#include "wire/json_text.hpp"

namespace warmroute::wire {
namespace {

bool is_the_models(const Problem& problem) {
  return problem.replica_status != 0 || problem.status == 502 || problem.status == 504;
}

std::pair<unsigned, std::string_view> status_and_type(const Problem& problem) {
  if (is_the_models(problem)) return {424, "ModelError"};
  switch (problem.status) {
    case 401: return {403, "MissingAuthenticationTokenException"};
    case 403:
      return {403, problem.code == "unknown_access_key" ? "UnrecognizedClientException" : "InvalidSignatureException"};
    case 429: return {429, "ThrottlingException"};
    case 503: return {503, "ServiceUnavailable"};
    default: break;
  }
  if (problem.status >= 500) return {500, "InternalFailure"};
  return {400, "ValidationError"};
}

}  // namespace

SageMakerError sagemaker_error(const Problem& problem) {
  const auto [status, type] = status_and_type(problem);
  std::string body = fmt::format(R"({{"__type":"{}","Message":{})", type, json_string(problem.message));
  if (is_the_models(problem)) {
    body += fmt::format(R"(,"OriginalStatusCode":{},"OriginalMessage":{})", problem.replica_status,
                        json_string(problem.replica_body));
  }
  return {.status = status, .type = type, .body = body + '}'};
}

std::string sagemaker_error_frame(const Problem& problem) {
  std::string frame;
  const std::string message = json_string(problem.message);
  if (!is_the_models(problem)) {
    append_exception(frame, "InternalStreamFailure", fmt::format(R"({{"Message":{}}})", message));
    return frame;
  }
  const char* code = problem.status == 504 ? "ModelInvocationTimeExceeded" : "StreamBroken";
  append_exception(frame, "ModelStreamError", fmt::format(R"({{"Message":{},"ErrorCode":"{}"}})", message, code));
  return frame;
}

}  // namespace warmroute::wire
