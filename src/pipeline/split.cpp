#include "pipeline/split.hpp"

#include <fmt/format.h>

#include <tuple>

#include "apis/problems.hpp"
#include "base/json.hpp"
#include "features/transfers/transfers.hpp"
#include "wire/json_text.hpp"
#include "wire/sse.hpp"

namespace warmroute::pipeline {
namespace {

constexpr Duration side_call_patience = 2s;
constexpr Duration refusal_patience = 500ms;

Task<> run_leg(std::shared_ptr<PrefillLeg> leg, Handshake shake, apis::Forwarding how, std::string target,
               Time deadline) {
  how.target = target;
  co_await leg->run(std::move(shake.for_prefill), std::move(shake.fields), how, deadline);
}

Task<> post_and_forget(std::shared_ptr<const pool::Backend> backend, std::string fields, std::string body) {
  net::Origin origin(backend->url, {}, backend->tls);
  const net::Origin::Fetch call{.method = "POST",
                                .target = "/v1/completions",
                                .fields = fields,
                                .body = body,
                                .deadline = Clock::now() + side_call_patience};
  std::ignore = co_await origin.fetch(call);
}

}  // namespace

Split::~Split() {
  release_blocks();
  // Once the reply is whole, the prefill's is only moments away.
  const telemetry::RequestRecord& record = request_.report.record;
  if (leg_ && record.end == telemetry::End::complete && record.status == 200) {
    leg_->on_end = nullptr;
  } else {
    drop_leg();
  }
}

Task<std::optional<Miss>> Split::send(apis::Forwarding how, Time deadline) {
  const core::Grant grant = request_.lease().grant();
  is_split_ = is_pulling_ = lacks_prefill_ = false;
  gives_up_at_ = never;
  fields_.clear();
  peer_names_.clear();
  forget_other_pool();
  last_decoder_ = request_.lease().backend();
  if (!grant.is_split) release_blocks();
  if (grant.is_split && !upstream_.is_direct()) ask_sidecar();
  if (grant.is_split && upstream_.is_direct()) co_await get_prefill(how, deadline);
  if (request_.waits.are_ended()) co_return Miss{.fault = net::Fault::interrupted, .outcome = core::Outcome::cancelled};
  if (shake_) {
    is_split_ = co_await request_.set_members(shake_->for_decode);
    note_peers(shake_->for_decode);
    is_in_rooms_ = shake_->is_in_rooms;
    fields_ = shake_->fields;
  }
  if (grant.pulls_from && !goes_alone_) co_await ask_to_pull();
  lacks_prefill_ = lacks_prefill_ || (grant.must_split && !is_split_) || request_.report.problem;
  if (lacks_prefill_) co_return Miss{.fault = net::Fault::refused, .outcome = core::Outcome::cancelled};

  if (is_split_ || is_pulling_) request_.attempt.rewriters.push_back(this);
  request_.lease().note_prefiller(is_split_ ? leg_->backend()->key() : 0);
  if (is_split_) {
    request_.attempt.prefiller = leg_->backend();
    request_.attempt.prefill_cached_tokens = leg_->grant().expected_cached_tokens;
  }
  how.body_bytes = prompt::size_of(request_.body.bytes(), request_.attempt.edits);
  how.uncompressed = how.uncompressed || is_split_ || is_pulling_;
  fields_ += how.own_fields;
  how.own_fields = fields_;
  const auto miss = co_await upstream_.send(how, deadline);
  // A finished prefill that no replica has heard of serves the next one as well.
  const bool is_unheard = miss && miss->outcome != core::Outcome::broken && shake_ && !shake_->is_together;
  if (!is_unheard) shake_.reset();
  co_return miss;
}

void Split::forget_other_pool() {
  const decltype(serves_) now(&request_.lease().pool(), request_.prompt.model);
  if (std::exchange(serves_, now) == now) return;
  release_blocks();
  drop_leg();
  failure_.reset();
  goes_alone_ = false;
}

void Split::note_peers(std::span<const prompt::Member> members) {
  for (const prompt::Member& member : members) {
    const Json leaves = Json{{std::string(member.key), parse_json(member.json)}}.flatten();
    for (const auto& [path, value] : leaves.items()) {
      const bool names_peer =
          wire::contains(path, "host") || wire::contains(path, "addr") || wire::contains(path, "engine");
      if (names_peer && value.is_string() && !value.get<std::string>().empty())
        peer_names_.push_back(value.get<std::string>());
    }
  }
}

// Leaves a handshake, unless no prefill can be had.
Task<> Split::get_prefill(apis::Forwarding how, Time deadline) {
  if (shake_ || goes_alone_) co_return;
  if (leg_ && !core::did_no_work(leg_->outcome().value_or(core::Outcome::cancelled))) drop_leg();
  if (!leg_) leg_ = PrefillLeg::place(request_);
  std::size_t batch = 0;
  if (request_.lease().grant().must_split) {
    const auto count = [this] { return features::transfer_terms(request_, request_.body.bytes()).batch; };
    batch = co_await request_.body.read(count);
  }
  while (leg_ && !goes_alone_ && !request_.waits.are_ended()) {
    shake_ = make_handshake(request_, *leg_->backend(), batch);
    if (shake_->is_together) {
      watch_prefill();
      net::spawn(run_leg(leg_, *shake_, how, std::string(how.target), deadline));
      co_return;
    }
    co_await leg_->run(shake_->for_prefill, shake_->fields, how, deadline);
    if (leg_->outcome() == core::Outcome::served) {
      const bool is_handed_over = co_await read_handover();
      if (is_handed_over) co_return;
      goes_alone_ = true;
    }
    shake_.reset();
    if (!goes_alone_) move_prefill();
  }
}

// Completes the handshake from the prefill's reply, which is also how a connector is first learned.
Task<bool> Split::read_handover() {
  const auto prefiller = leg_->backend();
  wire::Prefilled prefilled = wire::read_prefill_reply(leg_->reply());
  if (!prefilled.connector) prefilled.connector = co_await ask_for_mooncake();
  if (!prefilled.connector) {
    prefiller->connector.set(nullptr);
    if (!shake_->connector) request_.lease().pool().roles.note_no_connector(*prefiller);
    co_return false;
  }
  if (!shake_->connector || *shake_->connector != *prefilled.connector) {
    prefiller->connector.set(std::make_shared<const wire::Connector>(*prefilled.connector));
  }
  if (prefilled.params.empty()) prefilled.params = wire::decode_params(*prefilled.connector, shake_->id);
  if (prefilled.connector->kind != wire::Connector::Kind::push) {  // only that pairs the legs by their request id
    shake_->fields.clear();
    shake_->for_decode.clear();
  }
  shake_->for_decode.push_back({"kv_transfer_params", std::move(prefilled.params)});
  request_.lease().note_handover();
  co_return true;
}

Task<std::optional<wire::Connector>> Split::ask_for_mooncake() {
  const HostPort bootstrap = bootstrap_address(*leg_->backend());
  net::Origin origin(Url{.address = bootstrap});
  const net::Origin::Fetch call{.target = "/query", .deadline = Clock::now() + side_call_patience};
  const auto answer = co_await origin.fetch(call);
  if (!answer) co_return std::nullopt;
  co_return wire::read_mooncake_engines(answer->body, bootstrap, leg_->backend()->rank.value_or(0));
}

// A decode replica would wait for minutes for a prefill that has failed, or for a process that is gone.
void Split::watch_prefill() {
  leg_->on_end = [this, connector = shake_->connector] {
    bool is_served = leg_->outcome() == core::Outcome::served;
    if (is_served && connector && connector->kind == wire::Connector::Kind::push) {
      is_served = wire::read_prefill_reply(leg_->reply()).connector == *connector;
    }
    if (is_served) return request_.lease().note_handover();
    const bool is_refused = leg_->outcome() == core::Outcome::rejected;
    if (!is_refused) leg_->backend()->connector.set(nullptr);
    const RelayedReply* reply = request_.attempt.reply;
    if (reply != nullptr && reply->has_content()) return leg_->settle();
    if (is_refused) {  // the decode replica is likely to refuse it too, in the words that the client expects
      gives_up_at_ = Clock::now() + refusal_patience;
      return;
    }
    lacks_prefill_ = true;
    upstream_.interrupt();
  };
}

// After a failed prefill. False if there will be no other.
bool Split::move_prefill() {
  failure_ = leg_->problem(peer_names_);
  if (leg_->is_barred()) request_.fail(*failure_);
  goes_alone_ = !leg_->move_on();
  return !goes_alone_;
}

bool Split::repeats(core::Outcome outcome) {
  const bool can_go_alone = !request_.lease().grant().must_split;
  if (leg_) leg_->on_end = nullptr;
  if (lacks_prefill_ && is_split_) {
    shake_.reset();
    return leg_->outcome() == core::Outcome::served || move_prefill() || can_go_alone;
  }
  if (lacks_prefill_ || shake_) return false;
  if (leg_ && is_split_ && core::is_failure(outcome)) leg_->backend()->connector.set(nullptr);
  drop_leg();
  // The transfer may be what has failed.
  if (!(is_split_ || is_pulling_) || !can_go_alone || outcome != core::Outcome::errored) return false;
  goes_alone_ = true;
  return true;
}

wire::Problem Split::problem() const {
  if (failure_) return *failure_;
  return {503, "no_replica",
          fmt::format("Pool \"{}\" has no prefill replica left, and its decode replicas serve nothing without one.",
                      request_.lease().pool().name)};
}

void Split::look(Time now) {
  if (leg_) leg_->look(now);
  lacks_prefill_ = lacks_prefill_ || (now >= gives_up_at_ && request_.attempt.reply == nullptr);
  // It had no connection to close when the prefill failed.
  if (lacks_prefill_) upstream_.interrupt();
}

void Split::interrupt() {
  if (leg_ && !leg_->outcome()) leg_->abandon();
}

void Split::drop_leg() {
  if (leg_) std::exchange(leg_, nullptr)->abandon();
}

// Only a decode replica can tell a prefill replica to let go of its blocks, which it does for a request that it
// refuses.
void Split::release_blocks() {
  const auto shake = std::exchange(shake_, std::nullopt);
  if (!shake || shake->is_together || shake->for_decode.empty()) return;
  std::string fields = shake->fields;
  net::append_field(fields, "Content-Type", "application/json");
  const std::string_view given = request_.call->request().fields.find("authorization").value_or("");
  const std::string& key = last_decoder_->api_key;
  if (!key.empty()) net::append_field(fields, "Authorization", "Bearer " + key);
  if (key.empty() && !given.empty() && !request_.caller.authenticated)
    net::append_field(fields, "Authorization", given);
  if (last_decoder_->rank) net::append_field(fields, "X-data-parallel-rank", std::to_string(*last_decoder_->rank));
  net::spawn(post_and_forget(last_decoder_, std::move(fields),
                             fmt::format(R"({{"prompt":"release","max_tokens":2000000000,"kv_transfer_params":{}}})",
                                         shake->for_decode.back().json)));
}

// llm-d's sidecar, before the decode replica, sends both legs.
void Split::ask_sidecar() {
  drop_leg();
  leg_ = PrefillLeg::place(request_);
  if (!leg_) return;
  net::append_field(fields_, "x-prefiller-host-port", to_string(leg_->backend()->url.address));
  is_split_ = awaits_sidecar_ = true;
}

// Behind a sidecar, nothing else shows that the prefill is over.
void Split::note_reply() {
  if (std::exchange(awaits_sidecar_, false)) leg_->finish_unseen();
}

Task<> Split::ask_to_pull() {
  const config::Pool* settings = request_.snapshot->settings_of(request_.lease().pool());
  // LMCache finds the holder by itself.
  if (settings == nullptr || settings->pull_prefixes != config::PrefixPull::vllm) co_return;
  const auto source = request_.lease().pull_source();
  const HostPort address{.host = source->url.address.host,
                         .port = static_cast<std::uint16_t>(settings->pull_port + source->rank.value_or(0))};
  std::vector<prompt::Member> members{
      {"kv_transfer_params", wire::pull_params(address, fmt::format("{:016x}", request_.worker.random()))}};
  note_peers(members);
  is_pulling_ = co_await request_.set_members(std::move(members));
}

// None where the replica's own count is right: a pulled prefix was cached, and SGLang and the sidecar give the
// prefill's.
std::optional<std::uint32_t> Split::true_cached_tokens() const {
  if (!is_split_ || is_in_rooms_ || !upstream_.is_direct()) return std::nullopt;
  return leg_->cached_tokens().value_or(0);
}

std::string_view Split::pass_events(std::string_view events, bool /*last*/) {
  if (!events.empty()) note_reply();
  if (!wire::may_show_transfer(events)) return events;
  passed_.clear();
  while (!events.empty()) {
    const std::string_view event = wire::take_event(events);
    const std::string_view data = wire::data_in_place(event);
    passed_ += data.empty() ? std::string(event)
                            : wire::with_data(event, data, wire::without_transfer(data, true_cached_tokens()));
  }
  return passed_;
}

std::string_view Split::pass_body(std::string_view body) {
  note_reply();
  return passed_ = wire::without_transfer(body, true_cached_tokens());
}

}  // namespace warmroute::pipeline
