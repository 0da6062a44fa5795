#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "base/random.hpp"
#include "net/loop.hpp"
#include "watch/discovery/slice_api.hpp"
#include "watch/discovery/source.hpp"

namespace warmroute::watch {
namespace {

// A rollout sends a burst of events, and the pool is changed once for all that come within this time.
constexpr Duration batch_time = 100ms;
// Short, because the end of a watch is how a connection that died in silence is noticed.
constexpr Duration watch_length_max = 60s;
constexpr Duration watch_overtime_max = 5s;
// A watch works once it has brought an event, or lasted this long.
constexpr Duration watch_proof_time = 1s;
constexpr Duration retry_pause_min = 100ms;
constexpr Duration retry_pause_max = 10s;
constexpr std::size_t event_bytes_max = std::size_t{8} << 20U;
// Slices and their endpoints together.
constexpr std::size_t slice_entries_max = 100'000;
constexpr int slice_pages_max = 1000;

using Followed = Result<std::monostate, ApiFailure>;

std::size_t entries_of(const wire::EndpointSlice& slice) { return 1 + slice.endpoints.size(); }

Followed check_size(std::size_t entries) {
  if (entries <= slice_entries_max) return {};
  return ApiFailure{.message = fmt::format("it has over {} endpoints; split it", slice_entries_max)};
}

// Lists a Service's slices, and watches from that version on. After any failure it lists again.
class ServiceWatch {
 public:
  explicit ServiceWatch(Source& source) : source_(source), api_(source.settings().api, source.settings().service) {}

  Task<> run() {
    while (!source_.stopped()) {
      Followed followed;
      if (version_.empty()) followed = co_await list();
      if (followed && !source_.stopped()) followed = co_await watch();
      if (!followed) {
        version_.clear();
        // Versions expire in the normal course of things, but not twice in a row.
        if (!followed.error().expired || pause_ > retry_pause_min) source_.failed(followed.error().message);
        pause_ = std::min(2 * pause_, retry_pause_max);
      }
      const Duration pause = spread(pause_);
      co_await net::sleep_for(pause);
    }
  }

 private:
  Task<Followed> list() {
    wire::EndpointSlices slices;
    std::string next;
    std::size_t entries = 0;
    for (int count = 0; count < slice_pages_max; ++count) {
      auto page = co_await api_.list(next);
      if (!page) co_return page.error();
      for (const auto& [name, slice] : page->slices) entries += slices.contains(name) ? 0 : entries_of(slice);
      slices.merge(page->slices);
      if (auto fits = check_size(entries); !fits) co_return fits;
      next = page->next;
      if (!next.empty()) continue;
      slices_ = std::move(slices);
      entries_ = entries;
      version_ = page->resource_version;
      co_return co_await publish();
    }
    co_return ApiFailure{.message = fmt::format("its list of EndpointSlices has over {} pages", slice_pages_max)};
  }

  Task<Followed> watch() {
    const Duration length = spread(watch_length_max);
    auto connection = co_await api_.watch(version_, length);
    if (!connection) co_return connection.error();
    proven_ = false;
    auto read = co_await read_events((*connection)->reply(), Clock::now() + length + watch_overtime_max);
    if (read && publish_at_ != never) read = co_await publish();
    if (read && !proven_) co_return ApiFailure{.message = "the API server ends each watch at once"};
    co_return read;
  }

  // A connection that breaks is no failure yet: the next call shows whether the server is there.
  Task<Followed> read_events(net::MessageReader& reply, Time deadline) {
    const Time proof_at = Clock::now() + watch_proof_time;
    for (std::string line; !source_.stopped();) {
      const auto piece = reply.take_body();
      if (!piece) break;
      if (auto applied = apply_lines(*piece, line); !applied) co_return applied;
      const Time now = Clock::now();
      if (now >= proof_at) prove();
      if (now >= publish_at_) {
        auto published = co_await publish();
        if (!published) co_return published;
      }
      if (reply.done() || now >= deadline) break;
      const Time look_at = std::min(publish_at_, now + watch_proof_time);
      const auto received = co_await reply.receive(look_at);
      if (!received && received.error() != net::Fault::timed_out) break;
    }
    co_return Followed{};
  }

  // `line` keeps what has no end yet.
  Followed apply_lines(std::string_view piece, std::string& line) {
    for (auto end = piece.find('\n'); end != std::string_view::npos; end = piece.find('\n')) {
      line.append(piece.substr(0, end));
      piece.remove_prefix(end + 1);
      if (line.empty()) continue;
      if (auto applied = apply(line); !applied) return applied;
      line.clear();
    }
    if (line.append(piece).size() <= event_bytes_max) return {};
    return ApiFailure{.message = fmt::format("an event is larger than {} MiB", event_bytes_max >> 20U)};
  }

  Followed apply(std::string_view line) {
    using Kind = wire::SliceEvent::Kind;
    auto event = wire::parse_slice_event(line);
    if (!event) return ApiFailure{.message = event.error().message};
    if (event->kind == Kind::error) return api_.explain(event->error);
    version_ = event->resource_version;
    prove();
    if (event->kind == Kind::bookmark) return {};
    if (const auto old = slices_.extract(event->name)) entries_ -= entries_of(old.mapped());
    if (event->kind == Kind::changed) entries_ += entries_of(slices_[event->name] = std::move(event->slice));
    publish_at_ = std::min(publish_at_, Clock::now() + batch_time);
    return check_size(entries_);
  }

  void prove() {
    proven_ = true;
    pause_ = retry_pause_min;
    source_.works();
  }

  // A slice does not have its pods' labels, so each new pod is asked for once.
  Task<Followed> learn_roles(const std::vector<wire::ServicePod>& pods) {
    std::map<std::string, Role> present;
    for (const wire::ServicePod& pod : pods) {
      if (pod.name.empty() || source_.stopped()) continue;
      if (!roles_.contains(pod.uid)) {
        const auto label = co_await api_.role_of(pod.name);
        if (!label) co_return label.error();
        if (!*label) continue;
        roles_[pod.uid] = role_named(**label);
      }
      present[pod.uid] = roles_[pod.uid];
    }
    roles_ = std::move(present);
    co_return Followed{};
  }

  Task<Followed> publish() {
    publish_at_ = never;
    const config::KubernetesService& service = source_.settings().service;
    auto pods = wire::pods_of(slices_, service.port);
    if (!pods) {
      source_.unusable(pods.error().message);
      co_return Followed{};
    }
    if (!service.role_label.empty()) {
      auto learned = co_await learn_roles(*pods);
      if (!learned) co_return learned;
    }
    std::vector<pool::FoundBackend> backends;
    backends.reserve(pods->size());
    for (wire::ServicePod& pod : *pods) {
      const Role role = roles_.contains(pod.uid) ? roles_[pod.uid] : Role::both;
      backends.push_back({.name = pod.name.empty() ? source_.name_for(pod.address.host) : std::move(pod.name),
                          .url = {.address = std::move(pod.address), .secure = service.scheme == config::Scheme::https},
                          .pod_uid = std::move(pod.uid),
                          .takes_requests = pod.takes_requests,
                          .role = role});
    }
    source_.found(std::move(backends));
    co_return Followed{};
  }

  // From half of it to all of it, so that gateways do not call in step.
  Duration spread(Duration most) { return std::chrono::duration_cast<Duration>(most * (1 + random_.uniform()) / 2); }

  Source& source_;
  SliceApi api_;
  Random random_{std::random_device()()};
  wire::EndpointSlices slices_;
  std::size_t entries_ = 0;            // in slices_
  std::string version_;                // of slices_; empty if they have to be listed
  std::map<std::string, Role> roles_;  // by pod uid
  Time publish_at_ = never;
  Duration pause_ = retry_pause_min;
  bool proven_ = false;  // the current watch
};

}  // namespace

Task<> follow_service(std::shared_ptr<Source> source) {
  ServiceWatch watch(*source);
  co_await watch.run();
}

}  // namespace warmroute::watch
