#include "proxy/request.hpp"

#include "proxy/apis/apis.hpp"
#include "proxy/disclosure.hpp"
#include "proxy/fields.hpp"
#include "proxy/pool_keys.hpp"
#include "proxy/tenants/screen.hpp"

namespace warmroute::proxy {

static_assert(net::Buffer::padding_bytes >= prompt::padding_bytes);

namespace {

// The prompt has been hashed already, and a body's other members lie at its ends.
Hash identity_of(const Fingerprint& prompt, std::string_view body) {
  const std::size_t end_bytes = std::min<std::size_t>(body.size(), 240);
  const Hash ends = chain(hash_bytes(body.substr(0, end_bytes)), hash_bytes(body.substr(body.size() - end_bytes)));
  return chain(chain(ends, body.size()), prompt.blocks.empty() ? 0 : prompt.blocks.back().hash);
}

std::unique_ptr<Call> call_of(const Request& request) {
  return call_for({.request = request.client.request(),
                   .snapshot = *request.snapshot,
                   .runtime = request.worker.runtime(),
                   .tenant = request.tenant,
                   .closed = request.closed});
}

}  // namespace

bool Request::reads_reply() const {
  return tenant != nullptr || call->reads_reply() || record.response_cache == telemetry::Repeat::miss;
}

void Request::make_call() {
  // Where the settings ask for a key, a request without one has failed.
  authenticated = !settings().tenants.empty() || !settings().access_keys.empty() ||
                  (!settings().tls.ca_file.empty() && !client.certificate_digest().empty());
  call = call_of(*this);
  close_locked_pools(*this);
}

void Request::derive_from(const Request& outer, net::Body its_body) {
  snapshot = outer.snapshot;
  tenant = outer.tenant;
  identity = outer.identity;
  started_at = outer.started_at;
  body = std::move(its_body);
  authenticated = outer.authenticated;
  closed = outer.closed;
  call = call_of(*this);
}

void Request::begin_again(std::shared_ptr<const runtime::Snapshot> latest) {
  problem = nullptr;
  error_code.clear();
  const auto earlier = std::exchange(snapshot, std::move(latest));  // the old call refers to it
  call = call_of(*this);
  read_prompt();
}

void Request::read_prompt() {
  prompt = call->fingerprint(worker.reader(), bytes());
  close_unguarded_pools(*this);
  if (identity == 0) identity = identity_of(prompt, bytes());
  if (tenant != nullptr) assign(prompt, call->route().api, *tenant);
  prompt.body_bytes = static_cast<std::uint32_t>(bytes().size());
}

bool Request::fail(wire::Problem why, telemetry::End end) {
  record.end = end;
  problem = std::make_unique<wire::Problem>(call->explain(std::move(why)));
  error_code = problem->code;
  return false;
}

void Request::identify(std::optional<std::string_view> from_replica) {
  const auto given = from_replica ? from_replica : client.request().fields.find("x-request-id");
  if (given) id = *given;
  if (id.empty()) id = worker.new_request_id();
  if (lease) lease->identify(id);
}

void Request::append_own_fields(std::string& lines, const net::Head* reply) {
  const std::string_view field = call->request_id_field();
  const auto from_replica = reply == nullptr ? std::nullopt : reply->fields.find(field);
  if (reply != nullptr || id.empty()) identify(from_replica);
  if (!settings().reply_headers) return;
  if (!from_replica) net::append_field(lines, field, id);
  if (!may_tell_routing(*this, reply)) return;
  if (lease && !lease->waiting()) append_routing_fields(lines, *lease->backend(), lease->grant());
  if (!labels.empty()) lines += labels;
}

void Request::watch_client() {
  client.on_hangup([this] { note_client_left(); });
}

void Request::note_client_left() {
  client_left = true;
  record.end = telemetry::End::client;
  turn.interrupt();
  if (interrupt) interrupt();
}

void Request::cut_off() {
  is_cut_off = true;
  turn.interrupt();
  if (interrupt) interrupt();
}

}  // namespace warmroute::proxy
