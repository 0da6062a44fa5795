#include "pipeline/websocket/session.hpp"

#include "apis/apis.hpp"
#include "apis/control_paths.hpp"
#include "apis/credentials.hpp"
#include "apis/problems.hpp"
#include "base/percent.hpp"
#include "core/failover/judgement.hpp"
#include "features/access/access.hpp"
#include "features/aliases/aliases.hpp"
#include "features/tracing/tracing.hpp"
#include "pipeline/websocket/tunnel.hpp"
#include "wire/json_text.hpp"
#include "wire/json_view.hpp"

namespace warmroute::pipeline {
namespace {

constexpr Duration handshake_patience = 30s;

// A session is placed as if its body were this.
Body body_naming(std::string_view model) {
  net::Body body;
  body.bytes.append(model.empty() ? "{}" : R"({"model":)" + wire::json_string(model) + "}");
  return Body(std::move(body));
}

class SocketSession {
 public:
  SocketSession(Request& request, net::ServerConnection& connection)
      : request_(request),
        connection_(connection),
        holder_(request.caller.tenant == nullptr ? connection.source() : request.caller.tenant->id()),
        client_(request.worker, Messages::Peer::client, connection.stream(), connection.unread_input(), holder_) {
    for (const auto& [name, value] : query_of(request.client.request().target)) {
      if (name == "model") model_ = value;
    }
    request_.waits.interrupt = [this] { upstream_.interrupt(); };
  }
  SocketSession(const SocketSession&) = delete;
  SocketSession& operator=(const SocketSession&) = delete;
  ~SocketSession() { request_.waits.interrupt = nullptr; }

  Task<> run() {
    bool going = features::screen_handshake(request_);
    if (going && must_hear_model()) going = co_await hear_model();
    if (going) going = co_await place();
    if (going) going = co_await open();
    // That engine has shown that it takes WebSockets. The first message may belong on another.
    if (going && !first_ && has_turns() && request_.lease().pool().members.backends().size() > 1) {
      upstream_.close();
      request_.attempt = {};
      going = co_await hear_model();
      if (going) going = co_await place();
      if (going) going = co_await open();
    }
    if (going) co_await carry();
    if (version_) version_->count();
    if (!request_.report.problem || !connection_.reply_began()) co_return;
    const std::string refusal = socket_error(*request_.report.problem);
    const bool is_ours = request_.report.problem->status >= 500 || request_.report.problem->status == 429;
    request_.report.problem.reset();
    co_await client_.write(wire::Opcode::text, refusal);
    co_await client_.close(is_ours ? wire::CloseCode::overloaded : wire::CloseCode::refused);
  }

 private:
  [[nodiscard]] bool has_turns() const { return apis::bare_path(request_.client.request()) == "/responses"; }

  // A Responses client names its model only in its first message. Otherwise the engine answers the handshake, so that a
  // client can fall back to HTTP if it is refused.
  [[nodiscard]] bool must_hear_model() const {
    if (!model_.empty() || !has_turns()) return false;
    return request_.snapshot->directory.pool_for("") == nullptr || !request_.snapshot->aliases.empty() ||
           request_.caller.is_limited_to_models();
  }

  Task<bool> hear_model() {
    std::string fields;
    const std::string_view key = request_.client.request().fields.find("sec-websocket-key").value_or("");
    net::append_field(fields, "Sec-WebSocket-Accept", wire::websocket_accept(key));
    features::append_own_fields(request_, fields);
    request_.report.record.status = 101;
    request_.report.outcome = core::Outcome::cancelled;
    request_.waits.interrupt = [this] { client_.interrupt(); };
    std::ignore = co_await connection_.switch_to_websocket(std::move(fields));
    const Time deadline = Clock::now() + request_.limits().silence_timeout;
    while (!first_) {
      auto message = co_await client_.read(deadline);
      if (!message || message->opcode == wire::Opcode::close) {
        request_.report.record.end = telemetry::End::client;
        co_await client_.close(wire::CloseCode::going_away);
        co_return false;
      }
      if (message->opcode == wire::Opcode::ping)
        co_await client_.write(wire::Opcode::pong, message->payload.bytes.view());
      if (message->opcode < wire::Opcode::close) first_ = std::move(*message);
    }
    request_.waits.interrupt = [this] { upstream_.interrupt(); };
    const wire::JsonObject object(wire::JsonView{first_->payload.bytes.view()});
    model_ = object["model"].text().value_or(model_).substr(0, prompt::model_bytes_max);
    co_return true;
  }

  // By its first message as a POST, if that has come, so that it finds a stored response and its conversation's
  // version.
  Task<bool> place() {
    const net::Head post = as_post(request_.client.request());
    request_.body = body_naming(model_);
    if (first_ && wire::JsonObject(wire::JsonView{first_->payload.bytes.view()})["model"].is_set()) {
      net::Body copy;
      copy.bytes.append(first_->payload.bytes.view());
      request_.body = Body(std::move(copy));
      request_.call = apis::call_for({.request = post,
                                      .snapshot = *request_.snapshot,
                                      .runtime = request_.worker.runtime(),
                                      .caller = request_.caller});
    }
    const bool is_placed = co_await take_lease();
    request_.make_call();
    request_.body = body_naming(request_.prompt.model);
    if (!is_placed && model_.empty() && request_.report.problem->status == 404)
      request_.report.problem->message += " Name it in the URL, as ?model=NAME.";
    co_return is_placed;
  }

  Task<bool> take_lease() {
    co_await placement_.read_prompt();
    if (!features::within_cap(request_)) co_return false;
    pool::Pool* pool = nullptr;
    if (features::names_alias(request_)) {
      pool = co_await version_.emplace(request_, placement_).choose();
    } else {
      pool = placement_.choose_pool();
    }
    if (pool == nullptr) co_return false;
    // Each turn is charged for its own prompt.
    request_.prompt.blocks.clear();
    request_.prompt.size_bytes = std::min(request_.prompt.size_bytes, nominal_bytes_per_token);
    request_.watch_client();
    const auto refusal = co_await placement_.try_pool(*pool);
    co_return !refusal || request_.fail(apis::refused(*refusal, pool->name));
  }

  Task<bool> open() {
    if (request_.report.id.empty()) request_.identify();
    for (;;) {
      while (request_.lease().waiting()) {
        const bool is_granted = co_await placement_.wait_in_queue();
        if (!is_granted) co_return false;
      }
      const auto problem = co_await shake_hands();
      if (!problem) co_return true;
      upstream_.close();
      if (request_.waits.client_left) co_return false;
      const core::Outcome outcome = request_.report.outcome;
      bool has_moved = core::is_failure(outcome) || outcome == core::Outcome::busy;
      if (has_moved) has_moved = co_await placement_.move_on(outcome);
      if (!has_moved) co_return request_.fail(*problem, telemetry::End::replica);
      request_.report.outcome = core::Outcome::cancelled;
    }
  }

  // With the model that was checked, and that the engine knows.
  [[nodiscard]] std::string engines_target() const {
    const net::Head& head = request_.client.request();
    std::string target(head.path());
    for (const auto& [name, value] : query_of(head.target)) {
      target += target.size() == head.path().size() ? '?' : '&';
      target += percent_encoded(name) + '=' + percent_encoded(name == "model" ? request_.prompt.model : value, "/");
    }
    return target;
  }

  Task<std::optional<wire::Problem>> shake_hands() {
    request_.report.record.phase = telemetry::Phase::connect;
    ++request_.report.record.attempts;
    request_.attempt.sent_at = Clock::now();
    request_.attempt.edits.clear();
    request_.lease().note_sent(request_.attempt.sent_at);
    const features::Step span(request_);
    const std::string target = engines_target();
    // Compressed messages could not be read.
    const std::string fields = std::string(net::upgrade_fields) + "Sec-WebSocket-Extensions: \r\n" + span.traceparent();
    const apis::Forwarding how{
        .target = target,
        .without_credentials = apis::withholds_credentials(request_.client.request(), request_.settings()),
        .may_use_key = features::is_vouched_for(request_),
        .is_repeatable = false,
        .own_fields = fields,
        .request_id = request_.report.id};
    Body naming = std::exchange(request_.body, {});
    const auto miss = co_await upstream_.send(how, request_.attempt.sent_at + handshake_patience);
    request_.body = std::move(naming);

    const unsigned status = miss ? 0 : upstream_.head().status;
    core::Outcome outcome =
        status == 101 ? core::Outcome::served : core::outcome_of({.status = std::max(status, 300U)});
    if (miss) outcome = request_.waits.are_ended() ? core::Outcome::cancelled : miss->outcome;
    request_.report.outcome = outcome;
    span.end_attempt("attempt", outcome, status, {});
    if (status == 101) co_return std::nullopt;
    const std::string_view replica = request_.attempt.replica_name();
    if (miss) co_return request_.waits.is_cut_off ? apis::shutting_down() : apis::no_connection(replica, miss->fault);
    co_return apis::unusable_reply(replica, status, "it opens no WebSocket on this path");
  }

  Task<> carry() {
    request_.report.record.phase = telemetry::Phase::relay;
    request_.report.record.status = 101;
    request_.client.on_hangup(nullptr);
    if (!connection_.reply_began()) {
      std::string fields;
      apis::append_reply_fields(fields, upstream_.head());
      features::append_own_fields(request_, fields, &upstream_.head());
      std::ignore = co_await connection_.switch_to_websocket(std::move(fields));
    }
    net::ClientConnection& upstream = upstream_.connection();
    Messages engine(request_.worker, Messages::Peer::engine, upstream.stream(), upstream.reply().unread_input(),
                    holder_);
    Tunnel tunnel(request_, client_, engine, model_);
    co_await tunnel.run(std::move(first_));
    // A session's length says nothing of its replica's speed.
    const bool is_broken = request_.report.record.end == telemetry::End::replica;
    request_.report.outcome = is_broken ? core::Outcome::broken : core::Outcome::cancelled;
  }

  Request& request_;
  net::ServerConnection& connection_;
  const Hash holder_;
  Messages client_;
  HttpUpstream upstream_{request_};
  Placement placement_{request_, upstream_};
  std::optional<features::VersionChoice> version_;
  std::string model_;
  std::optional<Messages::Message> first_;
};

}  // namespace

bool upgrades_known_path(const Request& request) {
  const net::Head& head = request.client.request();
  if (!net::lists_token(head.fields.find("upgrade").value_or(""), "websocket")) return false;
  const std::string_view path = apis::bare_path(head);
  return path == "/realtime" || path == "/responses" ||
         apis::is_allowed_path(head.path(), request.settings().allow_paths);
}

Task<> relay_websocket(Request& request, net::ServerConnection& connection) {
  SocketSession session(request, connection);
  co_await session.run();
}

}  // namespace warmroute::pipeline
