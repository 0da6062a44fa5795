// Sends chat requests to a loopback port, each connection one at a time, and prints what it saw as JSON.
// A body is drawn from the given files. Its marker is overwritten, so that all that follows it is new to the proxy.

#include <algorithm>
#include <chrono>
#include <exception>
#include <fstream>
#include <future>
#include <iostream>
#include <random>
#include <sstream>

#include "connection.hpp"

namespace warmroute::bench {
namespace {

constexpr std::string_view marker = "@@@@@@@@@@@@@@@@@@@@";  // as long as any 64-bit number

struct Request {
  std::string shared;  // the head, and the body up to the marker
  std::string tail;
};

struct Plan {
  std::uint16_t port;
  std::size_t connections;
  std::size_t requests_each;
  std::size_t events_each;  // 0 for plain replies
  std::uint64_t seed;
  std::vector<Request> requests;
};

struct Tally {
  std::vector<double> latencies_us;
  std::size_t warm = 0;
  std::size_t reads = 0;
};

Request load_request(const std::string& path, std::size_t events) {
  std::ostringstream content;
  content << std::ifstream(path).rdbuf();
  const std::string body = content.str();
  const std::size_t shared_bytes = body.find(marker);
  if (shared_bytes == std::string::npos) throw std::runtime_error(path + " is missing or holds no marker");

  std::ostringstream head;
  head << "POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nAccept: application/json\r\n"
       << "Accept-Encoding: gzip, deflate\r\nUser-Agent: bench-client\r\nAuthorization: Bearer unused\r\n"
       << "Content-Type: application/json\r\nContent-Length: " << body.size()
       << "\r\nx-bench-prefix: " << std::hash<std::string>{}(path) << "\r\nx-bench-shared-bytes: " << shared_bytes
       << "\r\nx-bench-events: " << events << "\r\n\r\n";
  return {.shared = head.str() + body.substr(0, shared_bytes), .tail = body.substr(shared_bytes + marker.size())};
}

void read_stream(Connection& connection, std::size_t events) {
  const std::string body = connection.read_through("\r\n0\r\n\r\n");
  std::size_t received = 0;
  for (std::size_t at = body.find("\n\n"); at != std::string::npos; at = body.find("\n\n", at + 2)) ++received;
  if (received != events + 2) throw std::runtime_error("a stream lost events");  // usage and [DONE] follow the tokens
}

Tally drive(const Plan& plan, std::uint64_t index) {
  std::seed_seq seeds{plan.seed, index};
  std::mt19937_64 random(seeds);
  Connection connection = Connection::to(plan.port);
  Tally tally;
  for (std::size_t sent = 0; sent < plan.requests_each; ++sent) {
    const Request& request = plan.requests[random() % plan.requests.size()];
    std::string unique = std::to_string(random());
    unique.resize(marker.size(), ' ');

    const auto start = std::chrono::steady_clock::now();
    connection.write({request.shared, unique, request.tail});
    const std::string head = connection.read_through("\r\n\r\n");
    if (!head.starts_with("HTTP/1.1 200")) throw std::runtime_error("a request failed: " + head);
    if (plan.events_each > 0) {
      read_stream(connection, plan.events_each);
    } else {
      connection.skip(number_header(head, "content-length"));
    }
    const std::chrono::duration<double, std::micro> latency = std::chrono::steady_clock::now() - start;

    tally.latencies_us.push_back(latency.count());
    if (header(head, "x-warmroute-reason") == "warm") ++tally.warm;
  }
  tally.reads = connection.reads();
  return tally;
}

Plan read_plan(const std::vector<std::string>& arguments) {
  constexpr std::size_t first_file = 5;
  if (arguments.size() <= first_file) {
    throw std::invalid_argument("usage: bench_client PORT CONNECTIONS REQUESTS_EACH EVENTS_EACH SEED FILE...");
  }
  Plan plan{.port = static_cast<std::uint16_t>(std::stoul(arguments[0])),
            .connections = std::stoul(arguments[1]),
            .requests_each = std::stoul(arguments[2]),
            .events_each = std::stoul(arguments[3]),
            .seed = std::stoull(arguments[4])};
  for (std::size_t index = first_file; index < arguments.size(); ++index) {
    plan.requests.push_back(load_request(arguments[index], plan.events_each));
  }
  return plan;
}

void run(const Plan& plan) {
  std::vector<std::future<Tally>> drivers(plan.connections);
  for (std::size_t index = 0; index < drivers.size(); ++index) {
    drivers[index] = std::async(std::launch::async, drive, std::cref(plan), index);
  }
  Tally total;
  for (auto& driver : drivers) {
    const Tally tally = driver.get();
    total.latencies_us.insert(total.latencies_us.end(), tally.latencies_us.begin(), tally.latencies_us.end());
    total.warm += tally.warm;
    total.reads += tally.reads;
  }
  std::ranges::sort(total.latencies_us);
  std::cout << R"({"requests":)" << total.latencies_us.size() << R"(,"warm":)" << total.warm << R"(,"reads":)"
            << total.reads << R"(,"median_us":)" << total.latencies_us.at(total.latencies_us.size() / 2) << "}\n";
}

}  // namespace
}  // namespace warmroute::bench

int main(int argc, char** argv) try {
  warmroute::bench::run(warmroute::bench::read_plan({argv + 1, argv + argc}));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
