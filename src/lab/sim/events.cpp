#include "lab/sim/events.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

namespace warmroute::sim {
namespace {

constexpr double number_max = 1e6;
constexpr double added_max = 1000;
constexpr double factor_min = 0.001;
constexpr double factor_max = 1000;

constexpr auto forms = std::to_array<std::string_view>(
    {"add:TIME:COUNT", "slow:TIME:REPLICA:FACTOR", "restart:TIME:REPLICA", "crash:TIME:REPLICA:SECONDS",
     "hang:TIME:REPLICA:SECONDS", "sleep:TIME:REPLICA:SECONDS", "fail:TIME:REPLICA:SECONDS:STATUS",
     "empty:TIME:REPLICA:SECONDS", "break:TIME:REPLICA:SECONDS"});

struct Event {
  std::string_view text;
  std::string_view kind;
  std::vector<double> numbers;
};

Error mistake(std::string_view text, std::string_view cause) { return {fmt::format("--event {}: {}", text, cause)}; }

Result<Event> read_event(std::string_view text) {
  const auto kind_of = [](std::string_view each) { return each.substr(0, each.find(':')); };
  Event event{.text = text, .kind = kind_of(text)};
  const auto* form = std::ranges::find(forms, event.kind, kind_of);
  if (form == forms.end()) return mistake(text, fmt::format("write one of {}", fmt::join(forms, ", ")));
  const Error malformed = mistake(text, fmt::format("write {}, with numbers from 0 to {}", *form, number_max));
  for (const char* next = text.begin() + event.kind.size(); next != text.end();) {
    double number = 0;
    const auto [end, error] = std::from_chars(next + 1, text.end(), number);
    if (*next != ':' || error != std::errc{} || !(number >= 0 && number <= number_max)) return malformed;
    event.numbers.push_back(number);
    next = end;
  }
  if (std::ssize(event.numbers) != std::ranges::count(*form, ':')) return malformed;
  return event;
}

// What an event that lasts SECONDS begins with.
Result<Change> onset_of(const Event& event) {
  using Kind = Change::Kind;
  if (event.kind == "crash") return Change{.kind = Kind::crash};
  if (event.kind == "hang") return Change{.kind = Kind::hang};
  if (event.kind == "sleep") return Change{.kind = Kind::sleep};
  Change change{.kind = Kind::sicken};
  core::Evidence& reply = change.sickness.reply;
  if (event.kind == "fail") {
    reply.status = static_cast<unsigned>(event.numbers.back());
    if (reply.status != event.numbers.back() || (reply.status != 200 && (reply.status < 400 || reply.status > 599)))
      return mistake(event.text, "STATUS must be from 400 to 599, or 200 for an error in the body");
  }
  reply.blank = event.kind == "empty";
  if (reply.status == 200 && !reply.blank) reply.error_status = 500;
  change.sickness.after_a_token = event.kind == "break";
  return change;
}

// `speeds` has each replica's own, and grows with the fleet.
Result<> apply(const Event& event, std::vector<double>& speeds, std::vector<Change>& changes) {
  const Duration time = from_seconds(event.numbers[0]);
  const double subject = event.numbers[1];
  const auto whole = static_cast<std::uint32_t>(subject);
  if (event.kind == "add") {
    if (whole != subject || whole == 0 || whole > added_max)
      return mistake(event.text, fmt::format("COUNT must be a whole number from 1 to {}", added_max));
    changes.insert(changes.end(), whole, {.time = time, .kind = Change::Kind::add});
    speeds.resize(speeds.size() + whole, double{speeds.front()});
    return {};
  }
  if (whole != subject || whole >= speeds.size())
    return mistake(event.text, fmt::format("at that time the replicas are numbered 0 to {}", speeds.size() - 1));
  const double last = event.numbers.back();
  if (event.kind == "slow") {
    if (last < factor_min || last > factor_max)
      return mistake(event.text, fmt::format("FACTOR must be from {} to {}", factor_min, factor_max));
    changes.push_back({.time = time, .kind = Change::Kind::set_speed, .replica = whole, .speed = speeds[whole] / last});
    return {};
  }
  Change end{.time = time, .kind = Change::Kind::restart, .replica = whole};
  if (event.kind != "restart") {
    auto onset = onset_of(event);
    if (!onset) return onset.error();
    onset->time = time;
    onset->replica = whole;
    changes.push_back(*onset);
    end.time += from_seconds(event.numbers[2]);
    if (onset->kind == Change::Kind::sicken) end.kind = Change::Kind::mend;
  }
  changes.push_back(end);
  return {};
}

}  // namespace

Result<std::vector<Change>> parse_events(std::span<const std::string> events,
                                         std::span<const EngineSettings> replicas) {
  std::multimap<double, Event> by_time;
  for (const std::string& text : events) {
    auto event = read_event(text);
    if (!event) return event.error();
    by_time.emplace(event->numbers.front(), *event);
  }

  std::vector<double> speeds;
  for (const EngineSettings& replica : replicas) speeds.push_back(replica.speed);
  std::vector<Change> changes;
  for (const auto& [time, event] : by_time) {
    if (const auto applied = apply(event, speeds, changes); !applied) return applied.error();
  }
  return changes;
}

}  // namespace warmroute::sim
