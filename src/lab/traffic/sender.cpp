#include "lab/traffic/sender.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <utility>

#include "lab/sim/trace_lines.hpp"
#include "lab/traffic/call.hpp"
#include "lab/traffic/chat.hpp"
#include "net/loop.hpp"

namespace warmroute::traffic {
namespace {

constexpr Duration watch_interval = 100ms;

// What outlives the loop. Until that has stopped, the caller's thread may read only the counts.
struct Outcome {
  Sent sent;
  std::atomic<std::size_t> started = 0;
  std::atomic<std::size_t> ended = 0;
  std::atomic<std::size_t> failed = 0;
  std::promise<void> done;
};

class Sender {
 public:
  Sender(const sim::Workload& workload, const Target& target, Outcome& outcome)
      : workload_(workload),
        target_(target),
        outcome_(outcome),
        sent_(outcome.sent),
        origin_(target.url),
        requests_(count_to_send(workload)),
        next_session_(count_starters(workload)) {
    if (!workload.bodies_path.empty()) log_.emplace(workload.bodies_path);
  }

  Task<> run() {
    const auto schedule = starts();
    start_ = Clock::now();
    // A session starts only when it is due, so that the text of later ones takes no memory.
    for (const auto& [delay, session] : schedule) {
      co_await net::sleep_until(start_ + delay);
      net::spawn(take_part(session));
    }
    if (outcome_.ended < requests_) co_await all_ended_.wait();
  }

 private:
  [[nodiscard]] std::vector<std::pair<Duration, std::uint32_t>> starts() const {
    std::vector<std::pair<Duration, std::uint32_t>> starts;
    for (std::uint32_t session = 0; session < count_starters(workload_); ++session) {
      const auto& turns = workload_.sessions[session].turns;
      if (!turns.empty()) starts.emplace_back(turns.front().delay, session);
    }
    std::ranges::sort(starts);
    return starts;
  }

  Task<> take_part(std::uint32_t session) {
    co_await converse(session, start_);
    while (next_session_ < workload_.sessions.size() && !has_sent_all())
      co_await converse(next_session_++, Clock::now());
  }

  [[nodiscard]] bool has_sent_all() const { return sent_.records.size() == requests_; }

  Task<> converse(std::uint32_t session, Time due) {
    const auto& turns = workload_.sessions[session].turns;
    Chat chat(target_, workload_.sessions[session]);
    for (std::uint32_t turn = 0; turn < turns.size(); ++turn) {
      Result<Request> next = request_for(turns[turn], chat);
      due += turns[turn].delay;
      if (due > Clock::now()) co_await net::sleep_until(due);
      if (has_sent_all()) co_return;
      const std::size_t index = sent_.records.size();
      sent_.records.push_back({.session = session, .turn = turn, .sent = due - start_});
      const bool last = turn + 1 == turns.size();
      Chat* history = last || !turns[turn + 1].prompt.empty() ? nullptr : &chat;
      if ((last && workload_.crowd.sessions == 0) || workload_.loop == sim::Loop::open) {
        net::spawn(request(index, std::move(next), nullptr));
        if (history != nullptr) history->add_answer(text_of(turns[turn].output));
      } else {
        co_await request(index, std::move(next), history);
        due = Clock::now();
      }
    }
  }

  Result<Request> request_for(const sim::Turn& turn, Chat& chat) {
    if (!log_) return chat.ask(turn);
    log_->seek(turn.body_offset);
    const auto line = log_->next();
    if (!line) return Error{"the log cannot be read again"};
    return logged_request(*line, target_.model);
  }

  Task<> request(std::size_t index, Result<Request> next, Chat* answer_to) {
    ++outcome_.started;
    sent_.lateness.push_back(Clock::now() - start_ - sent_.records[index].sent);
    CallResult result;
    if (next) {
      result = co_await call(origin_, target_, *next, answer_to != nullptr);
    } else {
      result.failure = next.error().message;
    }
    if (answer_to != nullptr) answer_to->add_answer(result.answer);
    fill(sent_.records[index], result);
    if (!result.failure.empty()) count_failure(result.failure);
    if (++outcome_.ended == requests_) all_ended_.set();
  }

  void count_failure(const std::string& cause) {
    if (outcome_.failed++ == 0) sent_.first_failure = cause;
    ++sent_.failures[cause];
  }

  void fill(sim::Record& record, const CallResult& result) {
    record.finished = Clock::now() - start_;
    if (!result.replica.empty()) record.replica = replica_number(result.replica);
    record.succeeded = result.failure.empty();
    if (!record.succeeded) return;
    record.first_token = result.first_token - start_;
    record.prompt_tokens = result.usage.prompt_tokens.value_or(0);
    if (result.usage.prompt_tokens) record.cached_tokens = result.usage.cached_tokens;
    record.output_tokens = result.usage.output_tokens.value_or(0);
  }

  std::uint32_t replica_number(const std::string& name) {
    const auto number = std::ranges::find(sent_.replicas, name) - sent_.replicas.begin();
    if (number == std::ssize(sent_.replicas)) sent_.replicas.push_back(name);
    return static_cast<std::uint32_t>(number);
  }

  const sim::Workload& workload_;
  const Target& target_;
  Outcome& outcome_;
  Sent& sent_;
  net::Origin origin_;
  std::optional<sim::TraceLines> log_;
  std::size_t requests_;
  std::uint32_t next_session_;  // of those that replace others in a crowd
  Time start_;
  net::Event all_ended_;
};

Task<> send_on_loop(const sim::Workload* workload, const Target* target, Outcome* outcome) {
  Sender sender(*workload, *target, *outcome);
  co_await sender.run();
  outcome->done.set_value();
}

Task<> first_model_on_loop(const Target* target, std::promise<Result<std::string>> result) {
  net::Origin origin(target->url);
  auto model = co_await fetch_first_model(origin, *target);
  result.set_value(std::move(model));
}

}  // namespace

std::size_t count_to_send(const sim::Workload& workload) {
  const std::size_t all = count_requests(workload);
  return workload.crowd.sessions > 0 ? std::min(all, workload.crowd.requests) : all;
}

Sent send(const sim::Workload& workload, const Target& target, const Watcher& watcher) {
  Outcome outcome;
  const std::future<void> done = outcome.done.get_future();
  net::Loop loop("traffic");
  loop.spawn(send_on_loop(&workload, &target, &outcome));
  while (done.wait_for(watch_interval) != std::future_status::ready) {
    if (watcher && !watcher({.sent = outcome.started, .ended = outcome.ended, .failed = outcome.failed})) break;
  }
  loop.stop();
  std::erase_if(outcome.sent.records, [](const sim::Record& record) { return record.finished == Duration::zero(); });
  return std::move(outcome.sent);
}

Result<std::string> first_model(const Target& target) {
  std::promise<Result<std::string>> promise;
  auto model = promise.get_future();
  net::Loop loop("traffic");
  loop.spawn(first_model_on_loop(&target, std::move(promise)));
  return model.get();
}

}  // namespace warmroute::traffic
