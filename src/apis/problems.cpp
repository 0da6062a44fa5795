#include "apis/problems.hpp"

#include <fmt/format.h>

namespace warmroute::apis {
namespace {

constexpr std::size_t models_named_max = 50;
constexpr std::size_t model_bytes_shown_max = 200;

}  // namespace

wire::Problem unreadable_request(net::Fault fault, const net::ServerLimits& limits) {
  const unsigned status = net::refusal_status(fault);
  switch (fault) {
    case net::Fault::timed_out:
      return {status, "request_timeout",
              "The request did not arrive in time (limits.head_timeout, limits.body_timeout)."};
    case net::Fault::head_too_large:
      return {status, "headers_too_large",
              fmt::format("The request's headers are over the limit of {} bytes (limits.head_size).",
                          limits.head_bytes_max)};
    case net::Fault::body_too_large:
      return {
          status, "body_too_large",
          fmt::format("The request's body is over the limit of {} bytes (limits.body_size).", limits.body.bytes_max)};
    case net::Fault::no_memory_for_body:
      return {status, "overloaded",
              "The gateway holds as many request bodies as it may (limits.all_bodies_size). Try again shortly."};
    case net::Fault::interrupted: return too_many_requests();
    case net::Fault::ambiguous_framing:
      return {status, "malformed_request",
              "The body's length is ambiguous. Send either one Content-Length or \"Transfer-Encoding: chunked\"."};
    case net::Fault::closed: return {status, "malformed_request", "The request ended before it was complete."};
    default: return {status, "malformed_request", "The request is not valid HTTP/1.1."};
  }
}

wire::Problem bad_target() {
  return {400, "malformed_request",
          "The request's target must be a path. Use the gateway as a base URL, not as a proxy."};
}

wire::Problem too_many_requests() {
  return {
      503, "overloaded",
      "The gateway holds as many connections as it may, or as one client may (limits.connections). Try again shortly."};
}

wire::Problem shutting_down() {
  return {503, "shutting_down", "The gateway stopped before this request had ended (drain_timeout). Send it again."};
}

wire::Problem unknown_model(std::string_view model, const runtime::Directory& directory) {
  const auto& models = directory.models();
  if (models.empty()) return {503, "no_replica", "No replica has listed its models yet. Try again shortly."};
  std::string message =
      model.empty() ? "The request names no model."
                    : fmt::format("No replica serves the model \"{}\".", model.substr(0, model_bytes_shown_max));
  for (std::size_t index = 0; index < std::min(models.size(), models_named_max); ++index) {
    message.append(index == 0 ? " Known models: " : ", ").append(models[index].id);
  }
  message += models.size() > models_named_max ? ", and more at /v1/models." : ".";
  if (model.empty() || directory.complete()) return {404, "model_not_found", message};
  return {503, "no_replica",
          message +
              " Some replicas have not listed their models yet. Try again shortly, or give the engines that name with "
              "--alias or --served-model-name."};
}

wire::Problem refused(core::Refusal refusal, std::string_view pool) {
  if (refusal == core::Refusal::no_replica) {
    return {503, "no_replica", fmt::format("Pool \"{}\" has no replica for this request.", pool)};
  }
  if (refusal == core::Refusal::names_peer) {
    return {400, "field_not_allowed",
            fmt::format("The gateway pairs the replicas of pool \"{}\" itself. Leave out kv_transfer_params, the "
                        "bootstrap_ fields and the headers that name a prefiller or a cache's source.",
                        pool)};
  }
  if (refusal == core::Refusal::unreadable) {
    return {400, "ambiguous_body",
            fmt::format("For pool \"{}\", the body must be one valid JSON object in UTF-8.", pool)};
  }
  if (refusal == core::Refusal::too_slow) {
    return {429, "overloaded",
            fmt::format("No replica of pool \"{}\" could serve this request within its slo. Try again shortly.", pool)};
  }
  if (refusal == core::Refusal::no_cache) {
    return {.status = 429,
            .code = "overloaded",
            .message = fmt::format("The caches of pool \"{}\" have no room for another conversation, and its slo "
                                   "allows no wait. Try again later.",
                                   pool),
            .retry_after_seconds = 10};
  }
  const char* queue = refusal == core::Refusal::queue_full ? "so is its queue (limits.queue_length, limits.queue_size)"
                                                           : "none had room in time (limits.queue_timeout)";
  return {429, "overloaded",
          fmt::format(
              "Every replica of pool \"{}\" is full (max_in_flight, max_queued_prefill), and {}. Try again shortly.",
              pool, queue)};
}

wire::Problem over_cap(const config::Tenant& tenant, Duration wait) {
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(wait).count();
  return {
      .status = 429,
      .code = "rate_limit_exceeded",
      .message = fmt::format("Tenant \"{}\" is over its cap of {} model units (max_model_units). Try again in {} s.",
                             tenant.name, tenant.max_model_units, seconds),
      .retry_after_seconds = seconds};
}

wire::Problem no_connection(std::string_view replica, net::Fault fault) {
  if (fault == net::Fault::no_descriptors) {
    return {503, "overloaded", "The gateway is out of file descriptors (ulimit -n, LimitNOFILE). Try again shortly."};
  }
  return {503, "no_replica",
          fmt::format("No replica could be reached; the last one tried was {}: {}{}.", replica, to_string(fault),
                      fault == net::Fault::timed_out ? " (limits.connect_timeout)" : "")};
}

wire::Problem no_reply(std::string_view replica, net::Fault fault) {
  return {502, "replica_failed", fmt::format("Replica {} gave no answer: {}.", replica, to_string(fault))};
}

wire::Problem unusable_reply(std::string_view replica, unsigned status, std::string_view body) {
  return {status >= 400 ? status : 502, "replica_failed",
          fmt::format("Replica {} answered with status {}{}: {}", replica, status, status < 300 ? " but no stream" : "",
                      body),
          status, std::string(body)};
}

wire::Problem broken_reply(std::string_view replica, net::Fault fault) {
  return {502, "replica_failed", fmt::format("The reply from replica {} broke off: {}.", replica, to_string(fault))};
}

wire::Problem cannot_resume() {
  return {502, "replica_failed", "The reply broke off at a place where no other replica could take it up exactly."};
}

wire::Problem lost_shared_reply() {
  return {503, "shared_reply_lost",
          "This reply was shared with equal requests, and the rest of it is no longer in memory. Read faster, send "
          "Cache-Control: no-store, or raise response_cache.size."};
}

wire::Problem out_of_time(std::string_view replica, std::string_view limit) {
  return {504, "replica_timeout", fmt::format("Replica {} ran out of time (limits.{}).", replica, limit)};
}

wire::Problem unreadable_model() {
  return {400, "ambiguous_body",
          "The gateway cannot tell which model this request is for. Send one JSON object in UTF-8, or a multipart "
          "form, with one \"model\"."};
}

wire::Problem model_out_of_reach(std::string_view model, const config::Tenant& tenant) {
  constexpr std::size_t bytes_shown_max = 200;
  return {404, "model_not_found",
          fmt::format("No replica serves the model \"{}\" to tenant {}. Its models: {}.",
                      model.substr(0, bytes_shown_max), tenant.name, fmt::join(tenant.models, ", "))};
}

wire::Problem not_through_picker() {
  return {400, "not_through_picker",
          "Routers and cascades call more than one model, which the endpoint picker cannot. Name a model, "
          "or send the request to the gateway's own port."};
}

}  // namespace warmroute::apis
