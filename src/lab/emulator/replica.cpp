#include "lab/emulator/replica.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>
#include <tuple>
#include <utility>

#include "lab/emulator/completion.hpp"
#include "lab/emulator/live_engine.hpp"
#include "lab/emulator/metrics.hpp"
#include "lab/emulator/reply.hpp"
#include "net/server_connection.hpp"

namespace warmroute::emulator {
namespace {

using net::ServerConnection;

constexpr std::string_view server_field = "server: warmroute-emulator\r\n";
constexpr std::string_view stream_fields = "content-type: text/event-stream; charset=utf-8\r\n";

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

Task<> send(ServerConnection& client, unsigned status, std::string body, std::string_view type = "application/json") {
  std::ignore = co_await client.reply(status, type, body, server_field);
}

Task<> refuse(ServerConnection& client, const Refusal& refusal) {
  return send(client, refusal.status, error_body(refusal));
}

Task<> send_json(ServerConnection& client, Result<std::string, Refusal> json) {
  return json ? send(client, 200, std::move(*json)) : refuse(client, json.error());
}

Task<> serve_replays(std::shared_ptr<Publisher> publisher) {
  constexpr Duration interval = 20ms;
  for (net::Event never_set;;) {
    publisher->answer_replays();
    co_await never_set.wait(Clock::now() + interval);
  }
}

Task<> send_whole(ServerConnection& client, const Reply& reply, Progress& progress) {
  co_await progress.changed.wait();
  if (progress.finished()) co_await send(client, 200, reply.whole(progress.cached_tokens));
}

// As with vLLM, the head leaves at once, before the prefill.
Task<> send_stream(ServerConnection& client, Reply& reply, Progress& progress) {
  client.begin_reply(200, "OK", std::string(server_field).append(stream_fields), std::nullopt);
  std::string events;
  do {
    const auto sent = co_await client.write(events);
    if (!sent) co_return;
    co_await progress.changed.wait();
    progress.changed.reset();
    if (progress.cancelled) co_return;
    events.clear();
    reply.append_events(events, progress.ready_tokens, progress.cached_tokens);
  } while (!progress.finished());
  std::ignore = co_await client.write_last(events);
}

// Shared by the tasks that use it, because a loop that ends destroys them in any order.
class Replica : public std::enable_shared_from_this<Replica> {
 public:
  Replica(Settings settings, std::uint16_t port, std::shared_ptr<Publisher> publisher)
      : settings_(std::move(settings)),
        engine_(settings_, std::move(publisher)),
        identity_(chain(port, static_cast<std::uint64_t>(started_unix_seconds_ * 1e6))) {}

  static Task<> run(std::shared_ptr<Replica> self) { co_await self->engine_.run(); }

  Task<> answer(ServerConnection& client, std::string_view body) {
    const std::string_view path = client.request().path();
    const bool posted = std::ranges::count(posted_paths, path) > 0;
    if (!posted && std::ranges::count(read_paths, path) == 0) {
      return send(client, 404,
                  fmt::format(R"({{"detail":"Not Found. This emulated replica serves POST {}, and GET {}."}})",
                              fmt::join(posted_paths, ", "), fmt::join(read_paths, ", ")));
    }
    if (client.request().method != (posted ? "POST" : "GET"))
      return send(client, 405, R"({"detail":"Method Not Allowed"})");
    return posted ? answer_post(client, path, body) : answer_get(client, path);
  }

 private:
  static constexpr auto posted_paths =
      std::to_array<std::string_view>({"/v1/chat/completions", "/v1/completions", "/v1/chat/completions/render",
                                       "/v1/completions/render", "/tokenize", "/reset_prefix_cache"});
  static constexpr auto read_paths = std::to_array<std::string_view>({"/v1/models", "/health", "/version", "/metrics"});

  Task<> answer_post(ServerConnection& client, std::string_view path, std::string_view body) {
    if (path == "/tokenize") return send_json(client, tokenize_prompt(body, settings_));
    if (path == "/reset_prefix_cache")
      return send(client, 200, fmt::format(R"({{"success":{}}})", engine_.reset_cache()));
    const Api api = path.starts_with("/v1/chat/") ? Api::chat : Api::text;
    if (path.ends_with("/render")) return send_json(client, render_prompt(api, body, settings_));
    return complete(client, api, body);
  }

  Task<> answer_get(ServerConnection& client, std::string_view path) {
    if (path == "/health") return send(client, 200, "", "text/plain");
    if (path == "/version") return send(client, 200, fmt::format(R"({{"version":"{}"}})", emulated_version));
    if (path == "/v1/models") {
      return send(client, 200, model_list(settings_, static_cast<std::int64_t>(started_unix_seconds_)));
    }
    const Counters counters = engine_.counters();
    return send(client, 200, vllm_metrics(engine_.model(), counters, settings_.models.front(), started_unix_seconds_),
                "text/plain; version=0.0.4; charset=utf-8");
  }

  Task<> complete(ServerConnection& client, Api api, std::string_view body) {
    auto completion = read_completion(api, body, settings_);
    if (!completion) co_return co_await refuse(client, completion.error());

    if (const std::uint32_t received = completion->job.received_tokens; received > 0) {
      const std::uint32_t held = std::min(received, engine_.model().cache().cached_tokens(completion->job.chunks));
      const Duration transfer =
          from_seconds(settings_.engine.seconds_to_receive(std::min(received - held, completion->job.prompt_tokens)));
      co_await net::sleep_for(transfer);
    }
    Sequence sequence = completion->returns_ids ? completion->sequence : std::move(completion->sequence);
    const auto progress = engine_.submit(completion->job, std::move(sequence), completion->stream);
    client.on_hangup([self = shared_from_this(), job = progress->job] { self->engine_.cancel(job); });
    Reply reply(*completion, chain(identity_, progress->job), static_cast<std::int64_t>(unix_seconds()));
    if (completion->stream) {
      co_await send_stream(client, reply, *progress);
    } else {
      co_await send_whole(client, reply, *progress);
    }
    engine_.cancel(progress->job);
  }

  Settings settings_;
  LiveEngine engine_;
  double started_unix_seconds_ = unix_seconds();
  Hash identity_;  // keeps the ids of different replicas' replies apart
};

}  // namespace

Task<> serve_replica(net::Listener listener, Settings settings, std::shared_ptr<Publisher> publisher) {
  if (publisher && settings.kv_replay) net::spawn(serve_replays(publisher));
  const auto replica = std::make_shared<Replica>(std::move(settings), listener.address.port, std::move(publisher));
  net::spawn(Replica::run(replica));
  const net::Handler handler = [replica](ServerConnection& client, std::string_view body) {
    return replica->answer(client, body);
  };
  co_await net::serve(std::move(listener), handler);
}

}  // namespace warmroute::emulator
