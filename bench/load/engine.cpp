// Answers as vLLM does, at no cost: one replica on each port that is named.
// It never parses a body. The client says in headers what an engine would have worked out.

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <memory>
#include <mutex>
#include <set>
#include <sstream>
#include <thread>

#include "connection.hpp"

namespace warmroute::bench {
namespace {

constexpr std::size_t bytes_per_token = 4;
// Far longer than a proxy needs for one event of every stream, so that it never finds two of one stream waiting.
constexpr std::chrono::milliseconds event_interval{8};

constexpr std::string_view models = R"({"object":"list","data":[{"id":"bench","object":"model","owned_by":"vllm"}]})";
constexpr std::string_view metrics = "vllm:cache_config_info{block_size=\"16\",num_gpu_blocks=\"48000\"} 1.0\n";
const char* const identity =
    R"({"id":"chatcmpl-6f1d0c52a9b84e7f93d2c41b07e5a8d3","created":1767225600,"model":"bench",)";

class SeenPrefixes {
 public:
  bool add(std::size_t prefix) {
    const std::scoped_lock lock(mutex_);
    return seen_.insert(prefix).second;
  }

 private:
  std::mutex mutex_;
  std::set<std::size_t> seen_;
};

std::string usage(std::string_view head, SeenPrefixes& prefixes) {
  const std::size_t prompt = number_header(head, "content-length") / bytes_per_token;
  const bool is_new = prefixes.add(number_header(head, "x-bench-prefix"));
  const std::size_t cached = is_new ? 0 : number_header(head, "x-bench-shared-bytes") / bytes_per_token;
  return R"("usage":{"prompt_tokens":)" + std::to_string(prompt) + R"(,"total_tokens":)" + std::to_string(prompt + 80) +
         R"(,"completion_tokens":80,"prompt_tokens_details":{"cached_tokens":)" + std::to_string(cached) + "}}";
}

std::string completion(const std::string& usage_field) {
  std::string text;
  for (int line = 0; line < 5; ++line)
    text += R"(The call fails because \"timeout\" is read before it has been set.\n)";
  return identity + std::string(R"("object":"chat.completion","choices":[{"index":0,"message":{"role":"assistant",)") +
         R"("content":")" + text + R"(","tool_calls":[]},"logprobs":null,"finish_reason":"stop"}],)" + usage_field +
         "}";
}

std::string chunk(const std::string& data) {
  std::ostringstream framed;
  framed << std::hex << data.size() << "\r\n" << data << "\r\n";
  return framed.str();
}

std::string event(const std::string& fields) {
  return chunk("data: " + std::string(identity) + R"("object":"chat.completion.chunk",)" + fields + "}\n\n");
}

void reply(const Connection& connection, std::string_view content_type, std::string_view body) {
  connection.write({"HTTP/1.1 200 OK\r\ndate: Thu, 01 Jan 2026 00:00:00 GMT\r\nserver: uvicorn\r\ncontent-length: ",
                    std::to_string(body.size()), "\r\ncontent-type: ", content_type, "\r\n\r\n", body});
}

void stream(const Connection& connection, std::size_t events, const std::string& usage_field) {
  connection.write(
      {"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\n", "transfer-encoding: chunked\r\n\r\n"});
  const std::string token =
      event(R"("choices":[{"index":0,"delta":{"content":" because"},"logprobs":null,"finish_reason":null}])");
  for (std::size_t sent = 0; sent < events; ++sent) {
    std::this_thread::sleep_for(event_interval);
    connection.write({token});
  }
  std::this_thread::sleep_for(event_interval);
  connection.write({event(R"("choices":[],)" + usage_field), chunk("data: [DONE]\n\n"), "0\r\n\r\n"});
}

void answer(Connection& connection, SeenPrefixes& prefixes) {
  const std::string head = connection.read_through("\r\n\r\n");
  connection.skip(number_header(head, "content-length"));
  if (head.starts_with("GET /v1/models ")) {
    reply(connection, "application/json", models);
  } else if (head.starts_with("GET ")) {
    reply(connection, "text/plain", head.starts_with("GET /metrics ") ? metrics : "");
  } else if (const std::size_t events = number_header(head, "x-bench-events"); events > 0) {
    stream(connection, events, usage(head, prefixes));
  } else {
    reply(connection, "application/json", completion(usage(head, prefixes)));
  }
}

void serve(Connection connection, const std::shared_ptr<SeenPrefixes>& prefixes) {
  try {
    while (true) answer(connection, *prefixes);
  } catch (const std::exception&) {
    return;  // proxies close idle connections; the client reports any request that failed
  }
}

void run_replica(int listener) {
  const auto prefixes = std::make_shared<SeenPrefixes>();
  while (true) std::thread(serve, Connection::accept(listener), prefixes).detach();
}

}  // namespace
}  // namespace warmroute::bench

int main(int argc, char** argv) try {
  using namespace warmroute::bench;
  if (argc < 2) throw std::invalid_argument("usage: bench_engine PORT...");
  if (std::signal(SIGTERM, [](int) { std::_Exit(0); }) == SIG_ERR) throw std::runtime_error("cannot catch SIGTERM");
  std::vector<std::jthread> replicas;
  for (int index = 1; index < argc; ++index) {
    replicas.emplace_back(run_replica, listen_on(static_cast<std::uint16_t>(std::stoul(argv[index]))));
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
