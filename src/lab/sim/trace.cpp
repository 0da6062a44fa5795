#include "lab/sim/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <system_error>
#include <unordered_map>

#include "lab/sim/trace_formats.hpp"
#include "lab/sim/trace_lines.hpp"
#include "lab/sim/trace_turns.hpp"

namespace warmroute::sim {
namespace {

constexpr double span_ms_max = 366.0 * 24 * 3600 * 1000;
constexpr double untimed_gap_ms = 1000;

struct Request {
  std::optional<double> timestamp_ms;
  std::optional<double> delay_ms;
  std::uint64_t offset = 0;
  std::uint32_t output_tokens = 0;
  TraceTree::NodeId prompt = 0;
  TraceTree::NodeId answer = 0;
};

// Gathers a trace's requests into sessions.
class Gatherer {
 public:
  Result<> add(const TraceEntry& entry, std::uint64_t offset) {
    dropped_ += entry.dropped;
    if (entry.is_skipped) ++skipped_;
    if (entry.blocks.empty()) return {};
    Request request{.timestamp_ms = entry.timestamp_ms,
                    .delay_ms = entry.delay_ms,
                    .offset = offset,
                    .output_tokens = std::max(entry.output_tokens, 1U),
                    .prompt = tree_.add(entry.blocks, entry.input_tokens)};
    if (!entry.timestamp_ms && entry.session.empty()) {
      request.timestamp_ms = untimed_gap_ms * static_cast<double>(untimed_++);
    }
    ++requests_;
    if (untimed_ != 0 && untimed_ != requests_) {
      return Error{R"(some lines have a "timestamp" or "session_id" and some have none; give one to all or to none)"};
    }
    if (entry.estimated) ++estimated_;
    if (entry.lacks_ids) ++without_ids_;
    std::vector<Request>& session = session_named(entry.session);
    if (!session.empty() && (request.delay_ms || !request.timestamp_ms)) loop_ = Loop::closed;
    session.push_back(request);
    return check_times(request);
  }

  Workload finish() && {
    for (auto& session : sessions_) {
      for (Request& request : session) request.answer = tree_.find_answer(request.prompt, request.output_tokens);
    }
    tree_.merge_runs();
    Workload workload{.loop = loop_, .notes = notes()};
    workload.sessions.reserve(sessions_.size());
    for (auto& requests : sessions_) workload.sessions.push_back(to_session(std::move(requests)));
    return workload;
  }

 private:
  std::vector<Request>& session_named(const std::string& name) {
    const std::size_t number =
        name.empty() ? sessions_.size() : numbers_.try_emplace(name, sessions_.size()).first->second;
    return number == sessions_.size() ? sessions_.emplace_back() : sessions_[number];
  }

  Result<> check_times(const Request& request) {
    if (request.delay_ms > span_ms_max) return Error{R"("delay" is over a year; it counts milliseconds)"};
    if (!request.timestamp_ms) return {};
    first_ms_ = std::min(first_ms_, *request.timestamp_ms);
    last_ms_ = std::max(last_ms_, *request.timestamp_ms);
    if (last_ms_ - first_ms_ <= span_ms_max) return {};
    return Error{R"("timestamp" is over a year from an earlier line's; it counts milliseconds)"};
  }

  Session to_session(std::vector<Request> requests) {
    const auto time_then_line = [](const Request& request) { return std::pair(request.timestamp_ms, request.offset); };
    if (loop_ == Loop::open) std::ranges::sort(requests, {}, time_then_line);
    Session session;
    session.turns.reserve(requests.size());
    double before_ms = first_ms_;
    for (const Request& request : requests) {
      const double gap_ms = request.timestamp_ms ? std::max(*request.timestamp_ms - before_ms, 0.0) : 0;
      const double delay_ms =
          session.turns.empty() ? gap_ms + request.delay_ms.value_or(0) : request.delay_ms.value_or(gap_ms);
      before_ms = request.timestamp_ms.value_or(before_ms);
      const Segment unrepeated{.id = ++answers_, .tokens = request.output_tokens};
      session.turns.push_back(
          {.output = request.answer == 0 ? unrepeated : tree_.segment_ending_at(request.answer),
           .delay = std::chrono::round<Duration>(std::chrono::duration<double, std::milli>(delay_ms)),
           .prompt = tree_.segments_up_to(request.prompt),
           .body_offset = request.offset});
    }
    return session;
  }

  [[nodiscard]] std::vector<std::string> notes() const {
    std::vector<std::string> notes;
    if (dropped_ > 0)
      notes.push_back(fmt::format("the recording lacks {} requests that could not be written", dropped_));
    if (estimated_ > 0) notes.push_back(fmt::format("{} of {} requests have estimated lengths", estimated_, requests_));
    if (without_ids_ > 0)
      notes.push_back(fmt::format(
          "{} of {} requests have no ids for their text (hash_ids), so they share nothing with other sessions",
          without_ids_, requests_));
    if (skipped_ > 0)
      notes.push_back(fmt::format(
          "{} requests are left out: embeddings, and those that have no prompt or continue a stored response",
          skipped_));
    if (untimed_ > 0) notes.emplace_back("the log has no timestamps: one request a second, unless --rate is given");
    return notes;
  }

  TraceTree tree_;
  std::vector<std::vector<Request>> sessions_;
  std::unordered_map<std::string, std::size_t> numbers_;
  Loop loop_ = Loop::open;
  double first_ms_ = std::numeric_limits<double>::max();
  double last_ms_ = 0;
  std::uint64_t requests_ = 0;
  std::uint64_t answers_ = 0;
  std::uint64_t untimed_ = 0;
  std::uint64_t estimated_ = 0;
  std::uint64_t without_ids_ = 0;
  std::uint64_t skipped_ = 0;
  std::uint64_t dropped_ = 0;
};

// Gives a note on how they were read, or nothing.
Result<std::string> gather_sessions(SessionTurns sessions, TraceReading::Turns turns, Gatherer& gatherer,
                                    const std::string& path) {
  const bool is_guessed = turns == TraceReading::Turns::automatic;
  const auto meant = is_guessed ? sessions.meaning() : turns;
  if (!meant) return Error{fmt::format("{}: {}", path, meant.error().message)};
  std::optional<Error> error;
  std::move(sessions).give(*meant, [&](const SessionTurns::Line& line) {
    const auto added = gatherer.add(line.entry, line.offset);
    if (!added) error = Error{fmt::format("{}:{}: {}", path, line.number, added.error().message)};
    return !error;
  });
  if (error) return *error;
  return std::string(is_guessed && *meant == TraceReading::Turns::added
                         ? "a session's later lines are read as what each turn adds, as AIPerf does; if they hold "
                           "whole prompts, give --turns whole"
                         : "");
}

}  // namespace

Result<Workload> read_trace(const std::string& path, TraceReading reading) {
  TraceLines lines(path);
  if (!lines.is_open()) return Error{fmt::format("{}: {}", path, std::generic_category().message(errno))};
  const auto at_line = [&](const Error& error) {
    return Error{fmt::format("{}:{}: {}", path, lines.number(), error.message)};
  };
  TraceParser parser(reading.times);
  SessionTurns sessions;
  Gatherer gatherer;
  bool cut_off = false;
  while (!cut_off) {
    const auto line = lines.next();
    if (!line) return at_line(line.error());
    if (line->empty()) break;
    auto entry = parser.parse(*line);
    // A crash may leave a recording in the middle of a line.
    cut_off = !entry && lines.lacks_newline() && parser.format() == TraceFormat::recording && lines.offset() > 0;
    if (cut_off) continue;
    if (!entry) return at_line(entry.error());
    if (parser.format() == TraceFormat::mooncake && !entry->session.empty()) {
      sessions.add({.entry = std::move(*entry), .offset = lines.offset(), .number = lines.number()});
    } else if (const auto added = gatherer.add(*entry, lines.offset()); !added) {
      return at_line(added.error());
    }
  }
  const auto turns_note = gather_sessions(std::move(sessions), reading.turns, gatherer, path);
  if (!turns_note) return turns_note.error();
  Workload workload = std::move(gatherer).finish();
  if (workload.sessions.empty())
    return Error{
        fmt::format("{}: the file holds no requests{}", path, lines.note().empty() ? "" : "; " + lines.note())};
  if (cut_off) workload.notes.push_back(fmt::format("line {} was cut off, and is left out", lines.number()));
  if (parser.has_guessed_seconds())
    workload.notes.emplace_back(
        "timestamps are read as Unix time in seconds; if they count milliseconds, give --timestamps ms");
  for (const std::string& note : {*turns_note, lines.note()}) {
    if (!note.empty()) workload.notes.push_back(note);
  }
  if (parser.format() == TraceFormat::bodies) workload.bodies_path = path;
  return workload;
}

}  // namespace warmroute::sim
