#include "wire/error_body.hpp"

#include "wire/json_text.hpp"

namespace warmroute::wire {
namespace {

std::string_view type_for(unsigned status) {
  switch (status) {
    case 401: return "authentication_error";
    case 403: return "permission_error";
    case 429: return "rate_limit_error";
    default: return status < 500 ? "invalid_request_error" : "server_error";
  }
}

}  // namespace

std::string openai_error_body(const Problem& problem) {
  std::string body = R"({"error":{"message":)";
  append_json_string(body, problem.message);
  body += R"(,"type":)";
  append_json_string(body, type_for(problem.status));
  body += R"(,"param":null,"code":)";
  append_json_string(body, problem.code);
  body += "}}";
  return body;
}

std::string openai_error_event(const Problem& problem) { return "data: " + openai_error_body(problem) + "\n\n"; }

}  // namespace warmroute::wire
