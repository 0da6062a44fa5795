#include "pipeline/websocket/tunnel.hpp"

#include <fmt/core.h>

#include "apis/apis.hpp"
#include "apis/credentials.hpp"
#include "apis/problems.hpp"
#include "features/access/access.hpp"
#include "prompt/json_tree.hpp"
#include "wire/json_text.hpp"
#include "wire/json_view.hpp"

namespace warmroute::pipeline {
namespace {

constexpr Duration goodbye_patience = 1s;
// Between two responses a session is plainly idle. Elsewhere only silence tells.
constexpr Duration quiet_time = 5s;
constexpr std::size_t open_turns_max = 16;

// In any of Unicode's encodings, which sound hardly ever does.
bool begins_like_object(std::string_view bytes) {
  using namespace std::string_view_literals;
  const std::size_t key = bytes.find_first_not_of(" \t\r\n\0"sv, bytes.find('{') + 1);
  return apis::looks_like_json(bytes) && key != std::string_view::npos && bytes[key] == '"';
}

}  // namespace

std::string socket_error(const wire::Problem& problem) {
  return fmt::format(R"({{"type":"error","status":{},{})", problem.status, wire::openai_error_body(problem).substr(1));
}

Task<> Tunnel::run(std::optional<Messages::Message> first) {
  request_.worker.watch(*this);
  request_.waits.interrupt = [this] { leave(wire::CloseCode::going_away); };
  if (request_.waits.is_cut_off) leave(wire::CloseCode::going_away);
  net::spawn(carry_from_engine());
  co_await carry_from_client(std::move(first));
  ends_at_ = std::min(ends_at_, Clock::now() + goodbye_patience);
  co_await engine_has_ended_.wait();
  request_.waits.interrupt = nullptr;
}

void Tunnel::leave(wire::CloseCode code) {
  if (ends_at_ != never) return;
  leaves_with_ = code;
  ends_at_ = Clock::now() + goodbye_patience;
  engine_.interrupt();
}

bool Tunnel::has_turns() const { return apis::bare_path(request_.client.request()) == "/responses"; }

// A session may outlast the key that opened it.
bool Tunnel::is_still_admitted() {
  const auto& latest = request_.worker.snapshot();
  if (leaves_with_ == wire::CloseCode::refused) return false;
  if (latest->settings != request_.snapshot->settings) {
    const auto tenant = apis::authenticate(request_.client.request(), std::string_view(), *latest->settings);
    const config::Tenant* was = request_.caller.tenant;
    const bool is_same =
        tenant && (*tenant == nullptr) == (was == nullptr) && (was == nullptr || was->name == (*tenant)->name);
    if (!is_same || (!asked_model_.empty() && !config::may_use(*tenant, asked_model_))) {
      leave(wire::CloseCode::refused);
      return false;
    }
    request_.caller.tenant = *tenant;
  }
  if (latest == request_.snapshot) return true;
  const auto earlier = std::exchange(request_.snapshot, latest);  // the old call refers to it
  request_.make_call();
  features::close_locked_pools(request_);
  if (request_.caller.closed.has(&request_.lease().pool())) leave(wire::CloseCode::refused);
  return leaves_with_ != wire::CloseCode::refused;
}

void Tunnel::look(Time now) {
  if (now >= ends_at_) {
    client_.interrupt();
    engine_.interrupt();
    return;
  }
  const bool is_drained =
      request_.attempt.backend()->is_leaving || request_.worker.runtime().stage() != runtime::Stage::serving;
  if (!is_screening_ && !is_still_admitted()) return;
  const bool is_idle = turns_.empty() && now - last_message_at_ >= (has_turns() ? Worker::look_interval : quiet_time);
  if (is_drained && is_idle) leave(wire::CloseCode::restarting);
  if (now - last_frame_at_ >= request_.limits().silence_timeout) leave(wire::CloseCode::going_away);
}

Task<> Tunnel::carry_from_client(std::optional<Messages::Message> first) {
  if (first) co_await send_to_engine(std::move(*first));
  for (;;) {
    auto message = co_await client_.read();
    if (!message) {
      if (ends_at_ == never) request_.report.record.end = telemetry::End::client;
      ends_at_ = std::min(ends_at_, Clock::now() + goodbye_patience);
      if (message.error() != wire::CloseCode::failed) co_await client_.close(message.error());
      co_await engine_.close(wire::CloseCode::going_away);
      co_return;
    }
    const bool is_last = message->opcode == wire::Opcode::close;
    if (is_last) ends_at_ = std::min(ends_at_, Clock::now() + goodbye_patience);
    co_await send_to_engine(std::move(*message));  // should that fail, the other task tells the client
    if (is_last) co_return;
  }
}

Task<bool> Tunnel::send_to_engine(Messages::Message message) {
  last_frame_at_ = Clock::now();
  if (message.opcode < wire::Opcode::close) last_message_at_ = last_frame_at_;
  const bool is_screened_binary = message.opcode == wire::Opcode::binary && request_.caller.tenant != nullptr &&
                                  (has_turns() || begins_like_object(message.payload.bytes.view()));
  const bool may_be_json = message.opcode == wire::Opcode::text || is_screened_binary;
  if (!is_still_admitted()) co_return false;
  if (!may_be_json) co_return co_await engine_.write(message.opcode, message.payload.bytes.view());
  is_screening_ = true;
  const auto text = co_await screened(Body(std::move(message.payload)));
  is_screening_ = false;
  if (text) co_return co_await engine_.write(message.opcode, *text);
  request_.worker.runtime().count_own_error(text.error().code);
  const std::string refusal = socket_error(text.error());
  co_return co_await client_.write(wire::Opcode::text, refusal);
}

Task<Result<std::string, wire::Problem>> Tunnel::screened(Body message) {
  const auto read = [&]() -> Result<bool, wire::Problem> {
    if (auto refusal = features::screen_message(request_, message.bytes())) return std::move(*refusal);
    const wire::JsonObject object(wire::JsonView{message.bytes()});
    if (asked_model_ != request_.prompt.model && object["model"].text() == asked_model_) {
      prompt::EditedBody edited = message.edited();
      edited.set_member("model", wire::json_string(request_.prompt.model));
      message.edits = std::move(edited).splices();
    }
    return object && object["type"].text().value_or("response.create") == "response.create";
  };
  const auto creates = co_await message.read(read);
  if (!creates) co_return creates.error();
  if (!*creates || !has_turns()) co_return std::string(message.edited().text());

  if (turns_.size() >= open_turns_max) co_return apis::too_many_requests();
  if (!message.edits.empty()) {  // a tenant's salt is spliced into bytes that have no edits
    net::Body named{.claim = message.claim().another()};
    named.bytes.append(message.edited().text());
    message = Body(std::move(named));
  }
  auto turn = std::make_unique<SocketTurn>(request_, std::move(message));
  auto text = co_await turn->admit();
  if (text) turns_.push_back(std::move(turn));
  co_return text;
}

Task<> Tunnel::carry_from_engine() {
  for (bool is_open = true; is_open;) {
    const auto message = co_await engine_.read();
    if (!message) {
      if (ends_at_ == never) request_.report.record.end = telemetry::End::replica;
      if (leaves_with_) request_.report.record.end = telemetry::End::gateway;
      co_await client_.close(leaves_with_.value_or(wire::CloseCode::failed));
      break;
    }
    last_frame_at_ = Clock::now();
    std::string_view payload = message->payload.bytes.view();
    std::unique_ptr<SocketTurn> ended;
    if (message->opcode < wire::Opcode::close) last_message_at_ = last_frame_at_;
    if (message->opcode == wire::Opcode::text && !turns_.empty()) {
      // An error before a response is created answers the last request.
      const auto turn =
          is_error_event(payload) && !turns_.back()->has_begun() ? std::prev(turns_.end()) : turns_.begin();
      payload = (*turn)->pass(payload);
      if ((*turn)->has_ended()) ended = std::move(*turn);
      if (ended) turns_.erase(turn);
    }
    is_open = co_await client_.write(message->opcode, payload);
    is_open = is_open && message->opcode != wire::Opcode::close;
  }
  ends_at_ = std::min(ends_at_, Clock::now() + goodbye_patience);
  engine_has_ended_.set();
}

}  // namespace warmroute::pipeline
