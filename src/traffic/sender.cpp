#include "traffic/sender.hpp"

#include <algorithm>
#include <future>
#include <utility>

#include "net/loop.hpp"
#include "traffic/call.hpp"
#include "traffic/chat.hpp"

namespace warmroute::traffic {
namespace {

using net::Task;

class Sender {
 public:
  Sender(const sim::Workload& workload, const Target& target)
      : workload_(workload), target_(target), origin_(target.url), turns_left_(count_requests(workload)) {}

  Task<Sent> run() {
    // A session starts only when it is due, so that the text of later ones takes no memory.
    for (const auto& [delay, session] : starts()) {
      co_await net::sleep_until(start_ + delay);
      net::spawn(converse(session));
    }
    if (turns_left_ > 0) co_await all_ended_.wait();
    co_return std::move(sent_);
  }

 private:
  [[nodiscard]] std::vector<std::pair<Duration, std::uint32_t>> starts() const {
    std::vector<std::pair<Duration, std::uint32_t>> starts;
    for (std::uint32_t session = 0; session < workload_.sessions.size(); ++session) {
      const auto& turns = workload_.sessions[session].turns;
      if (!turns.empty()) starts.emplace_back(turns.front().delay, session);
    }
    std::ranges::sort(starts);
    return starts;
  }

  Task<> converse(std::uint32_t session) {
    const auto& turns = workload_.sessions[session].turns;
    Chat chat(target_.model, workload_.sessions[session]);
    Time due = start_;
    for (std::uint32_t turn = 0; turn < turns.size(); ++turn) {
      std::string body = chat.ask(turns[turn]);
      due += turns[turn].delay;
      co_await net::sleep_until(due);
      const std::size_t index = sent_.records.size();
      sent_.records.push_back({.session = session, .turn = turn, .sent = due - start_});
      const bool last = turn + 1 == turns.size();
      if (last || workload_.loop == sim::Loop::open) {
        net::spawn(request(index, std::move(body), nullptr));
        if (!last) chat.add_answer(text_of(turns[turn].output));
      } else {
        co_await request(index, std::move(body), &chat);
        due = Clock::now();
      }
    }
  }

  Task<> request(std::size_t index, std::string body, Chat* answer_to) {
    const CallResult result = co_await call_chat(origin_, body, target_.patience, answer_to != nullptr);
    if (answer_to != nullptr) answer_to->add_answer(result.answer);
    fill(sent_.records[index], result);
    if (sent_.first_failure.empty()) sent_.first_failure = result.failure;
    if (--turns_left_ == 0) all_ended_.set();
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
  net::Origin origin_;
  std::size_t turns_left_;
  Time start_ = Clock::now();
  net::Event all_ended_;
  Sent sent_;
};

Task<> send_on_loop(const sim::Workload* workload, const Target* target, std::promise<Sent> result) {
  Sender sender(*workload, *target);
  Sent sent = co_await sender.run();
  result.set_value(std::move(sent));
}

}  // namespace

Sent send(const sim::Workload& workload, const Target& target) {
  std::promise<Sent> promise;
  std::future<Sent> result = promise.get_future();
  net::Loop loop("traffic");
  loop.spawn(send_on_loop(&workload, &target, std::move(promise)));
  return result.get();
}

}  // namespace warmroute::traffic
