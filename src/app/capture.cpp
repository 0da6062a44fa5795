#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "app/admin_client.hpp"
#include "app/commands.hpp"
#include "app/durable_file.hpp"
#include "app/stop_signal.hpp"
#include "net/descriptor.hpp"

namespace warmroute::app {
namespace {

constexpr Duration capture_poll_interval = 200ms;

struct CaptureArguments {
  std::string path;
  AdminFlags admin;
  std::uint32_t requests = 1000;
  double seconds = 600;
};

Result<> fetch_captured(AdminClient& gateway, const CaptureArguments& arguments, int file, const StopSignal& stop) {
  const Time end = Clock::now() + from_seconds(arguments.seconds);
  std::ptrdiff_t written = 0;
  std::uint64_t left_out = 0;
  for (bool is_last = false; !is_last;) {
    const bool ends = stop.next(capture_poll_interval) > 0 || Clock::now() >= end;
    const auto more = gateway.call(ends ? "DELETE" : "POST", "/api/capture", "lines");
    if (!more) return more.error();
    const std::string lines = more->value("lines", "");
    if (!write_all(file, lines)) return Error{fmt::format("{}: {}", arguments.path, file_error().message)};
    written += std::ranges::count(lines, '\n');
    left_out += more->value("left_out", std::uint64_t{0});
    is_last = more->value("last", true);
  }
  fmt::print("{} requests are in {}, with their whole prompts.\n", written, arguments.path);
  if (left_out > 0) fmt::print("{} were left out, since they were too large or came too fast.\n", left_out);
  return {};
}

int capture(const CaptureArguments& arguments) {
  if (arguments.path.empty()) return fail(exit_usage, {"name a new file to write: warmroute capture requests.jsonl"});
  const auto port = admin_port(arguments.admin);
  if (!port) return fail(exit_usage, port.error());
  const net::Descriptor file(
      ::open(arguments.path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (file.get() < 0)
    return fail(exit_usage, {fmt::format("{}: {}; name a new file", arguments.path, file_error().message)});

  const StopSignal stop;
  AdminClient gateway(*port);
  if (const auto begun = gateway.call("PUT", fmt::format("/api/capture?requests={}", arguments.requests), "last");
      !begun) {
    ::unlink(arguments.path.c_str());
    return fail(exit_failure, begun.error());
  }
  fmt::print(stderr, "Capturing up to {} requests; Ctrl-C ends it.\n", arguments.requests);
  const auto fetched = fetch_captured(gateway, arguments, file.get(), stop);
  return fetched ? exit_success : fail(exit_failure, fetched.error());
}

}  // namespace

Command capture_command() {
  auto arguments = std::make_shared<CaptureArguments>();
  return {.name = "capture",
          .summary = "Save a running gateway's next request bodies, for analyze and simulate",
          .example = "warmroute capture requests.jsonl --requests 1000",
          .options = with_admin_options(
              {text_option("FILE", "FILE", "A new file, which only you can read", arguments->path),
               number_option("--requests", "How many to save", arguments->requests, 1, 1'000'000),
               number_option("--seconds", "The longest to wait for them", arguments->seconds, 0.1, 86'400)},
              arguments->admin),
          .run = [arguments] { return capture(*arguments); }};
}

}  // namespace warmroute::app
