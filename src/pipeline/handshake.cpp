#include "pipeline/handshake.hpp"

#include <fmt/format.h>

#include "wire/json_text.hpp"

namespace warmroute::pipeline {
namespace {

constexpr std::uint16_t usual_bootstrap_port = 8998;
// Every count of ranks up to 16, and every power of two up to 256, divides it.
constexpr std::uint64_t room_step = 11'531'520;

// SGLang may take a room modulo its count of ranks for the prefill's rank.
std::string new_room(Worker& worker, std::uint32_t rank) {
  const std::uint64_t steps = (worker.random() >> 2U) / room_step;
  return std::to_string((steps * room_step) + rank);
}

void add_rooms(Handshake& shake, Request& request, const pool::Backend& prefiller, std::size_t batch) {
  const auto for_each_prompt = [batch](const auto& make) {
    std::vector<std::string> values(std::max<std::size_t>(batch, 1));
    std::ranges::generate(values, make);
    return batch == 0 ? values.front() : fmt::format("[{}]", fmt::join(values, ","));
  };
  const HostPort bootstrap = bootstrap_address(prefiller);
  shake.for_prefill = {
      {"bootstrap_host", for_each_prompt([&] { return wire::json_string(bootstrap.host); })},
      {"bootstrap_port", for_each_prompt([&] { return std::to_string(bootstrap.port); })},
      {"bootstrap_room", for_each_prompt([&] { return new_room(request.worker, prefiller.rank.value_or(0)); })}};
  if (prefiller.rank) shake.for_prefill.push_back({"disagg_prefill_dp_rank", std::to_string(*prefiller.rank)});
  shake.for_decode = shake.for_prefill;
  if (prefiller.rank) shake.for_prefill.push_back({"routed_dp_rank", std::to_string(*prefiller.rank)});
  if (const auto rank = request.attempt.backend()->rank)
    shake.for_decode.push_back({"routed_dp_rank", std::to_string(*rank)});
  shake.is_together = shake.is_in_rooms = true;
}

void add_one_token(std::vector<prompt::Member>& members, prompt::Api api) {
  members.push_back({"stream", "false"});
  if (api == prompt::Api::responses) {
    members.insert(members.end(), {{"max_output_tokens", "1"}, {"store", "false"}});
    return;
  }
  members.insert(members.end(), {{"max_tokens", "1"},
                                 {"max_completion_tokens", "1", true},
                                 {"min_tokens", "0", true},
                                 {"stream_options", "null", true}});
}

}  // namespace

HostPort bootstrap_address(const pool::Backend& prefiller) {
  const auto engine = prefiller.engine.get();
  const std::uint16_t named =
      engine ? engine->settings.bootstrap_port.value_or(usual_bootstrap_port) : usual_bootstrap_port;
  return {.host = prefiller.url.address.host, .port = prefiller.bootstrap_port != 0 ? prefiller.bootstrap_port : named};
}

Handshake make_handshake(Request& request, const pool::Backend& prefiller, std::size_t batch) {
  using Kind = wire::Connector::Kind;
  Handshake shake{.id = fmt::format("{:016x}", request.worker.random()), .connector = prefiller.connector.get()};
  if (prefiller.build().kind->handover == engines::HandoverStyle::rooms) {
    add_rooms(shake, request, prefiller, batch);
    return shake;
  }
  const prompt::Api api = request.call->route().api;
  if (!shake.connector || shake.connector->kind == Kind::push) {
    // The client's own id stays in it, for the engines' logs.
    const std::string_view given = request.call->request().fields.find("x-request-id").value_or("wr");
    net::append_field(shake.fields, "X-Request-Id", fmt::format("{}-{}", given, shake.id));
    if (api == prompt::Api::responses)
      shake.for_decode.push_back({"request_id", wire::json_string("resp_" + shake.id)});
  }
  shake.for_prefill = shake.for_decode;
  add_one_token(shake.for_prefill, api);
  shake.for_prefill.push_back({"kv_transfer_params", wire::prefill_params(shake.id)});
  shake.is_together = shake.connector && shake.connector->kind != Kind::pull;
  if (shake.is_together)
    shake.for_decode.push_back({"kv_transfer_params", wire::decode_params(*shake.connector, shake.id)});
  return shake;
}

}  // namespace warmroute::pipeline
