#include "features/cors/cors.hpp"

#include <algorithm>

#include "apis/fields.hpp"

namespace warmroute::features {
namespace {

using CorsAnswer = runtime::CorsAnswers::Answer;

constexpr Duration cors_answer_life = 10s;
constexpr Duration cors_patience = 1s;
constexpr std::size_t cors_tries_max = 2;

bool is_about_cors(std::string_view name) {
  constexpr std::string_view prefix = "access-control-";
  return net::equals_ignoring_case(name.substr(0, prefix.size()), prefix) || net::equals_ignoring_case(name, "vary");
}

std::vector<std::shared_ptr<const pool::Backend>> replicas_to_ask(const Request& request) {
  pool::Pool* pool = request.snapshot->directory.any_pool();
  if (pool == nullptr) return {};
  auto backends = pool->health.usable_backends();
  if (backends.empty()) return {};
  std::ranges::rotate(backends,
                      backends.begin() + static_cast<std::ptrdiff_t>(request.worker.random() % backends.size()));
  backends.resize(std::min(backends.size(), cors_tries_max));
  return backends;
}

// An old answer serves while no engine gives a new one, so that a page can read why.
Task<CorsAnswer> ask_engines(Request& request, std::string question) {
  runtime::CorsAnswers& answers = request.worker.runtime().cors_answers();
  const Hash key = hash_bytes(question);
  CorsAnswer answer = answers.find(key).value_or(CorsAnswer());
  if (answer.status != 0 && Clock::now() < answer.given_at + cors_answer_life) co_return answer;
  const auto backends = replicas_to_ask(request);
  for (const auto& backend : backends) {
    const net::Origin::Fetch call{.method = "OPTIONS",
                                  .target = "/v1/chat/completions",
                                  .fields = question,
                                  .deadline = Clock::now() + cors_patience};
    const auto connection = co_await request.worker.origin(backend).open(call);
    if (!connection || (*connection)->reply().head().status >= 500) continue;
    const net::Head& reply = (*connection)->reply().head();
    std::string lines;
    apis::append_reply_fields(lines, reply);
    answer = {.status = reply.status,
              .fields = apis::lines_without(lines, std::not_fn(is_about_cors)),
              .given_at = Clock::now()};
    answers.note(key, answer);
    break;
  }
  co_return answer;
}

std::string simplest_question(std::string_view origin) {
  std::string question;
  net::append_field(question, "Origin", origin);
  net::append_field(question, "Access-Control-Request-Method", "POST");
  return question;
}

}  // namespace

bool is_preflight(const net::Head& request) {
  return request.method == "OPTIONS" && request.fields.find("access-control-request-method");
}

Task<> answer_preflight(Request& request) {
  const net::Fields& given = request.client.request().fields;
  std::string question;
  for (const char* name : {"Origin", "Access-Control-Request-Method", "Access-Control-Request-Headers",
                           "Access-Control-Request-Private-Network"}) {
    if (const auto value = given.find(name)) net::append_field(question, name, *value);
  }
  const CorsAnswer answer = co_await ask_engines(request, std::move(question));
  if (answer.status == 0) {
    request.fail({503, "no_replica", "No replica has said which pages may call it. Try again shortly."});
    co_return;
  }
  std::ignore = co_await cors_fields(request);  // so that it is known, should the engines go down
  request.report.record.status = answer.status;
  std::ignore = co_await request.client.reply(answer.status, "text/plain", "", answer.fields);
}

Task<std::string> cors_fields(Request& request) {
  const auto origin = request.client.request().fields.find("origin");
  if (!origin) co_return "";
  const CorsAnswer answer = co_await ask_engines(request, simplest_question(*origin));
  if (answer.status / 100 != 2) co_return "";
  std::string lines = apis::lines_without(answer.fields, [](std::string_view name) {
    return !net::equals_ignoring_case(name, "access-control-allow-origin") &&
           !net::equals_ignoring_case(name, "access-control-allow-credentials");
  });
  if (!lines.empty()) expose_own_fields(lines);
  net::append_field(lines, "vary", "Origin");
  co_return lines;
}

void expose_own_fields(std::string& lines) {
  net::append_field(
      lines, "access-control-expose-headers",
      "x-request-id, request-id, retry-after, x-should-retry, x-warmroute-replica, x-warmroute-reason, "
      "x-warmroute-expected-cached-tokens, x-warmroute-model, x-warmroute-version, x-warmroute-embeddings");
}

}  // namespace warmroute::features
