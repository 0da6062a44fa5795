#include "pipeline/body_coding.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "apis/problems.hpp"
#include "net/loop.hpp"
#include "wire/decompressor.hpp"

namespace warmroute::pipeline {
namespace {

constexpr std::size_t step_bytes_min = std::size_t{16} << 10U;
constexpr std::size_t step_bytes_max = std::size_t{256} << 10U;

// Several codings come out as a list, which names no coding that we know.
std::string coding_of(const net::Fields& fields) {
  std::string coding;
  for (std::size_t index = 0; index < fields.size(); ++index) {
    const auto field = fields[index];
    const auto is_named = [&](std::string_view name) { return net::equals_ignoring_case(field.name, name); };
    if (std::ranges::none_of(coding_fields, is_named)) continue;
    if (field.value.empty() || net::equals_ignoring_case(field.value, "identity")) continue;
    coding.append(coding.empty() ? "" : ", ").append(field.value);
  }
  for (char& letter : coding) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return coding;
}

wire::Problem unknown_coding() {
  return {415, "unsupported_encoding", "The body's Content-Encoding must be one of gzip, deflate and zstd, or absent."};
}

wire::Problem corrupt_body(std::string_view coding) {
  return {400, "malformed_request",
          fmt::format("The body is not whole and valid {}, which its Content-Encoding says.", coding)};
}

wire::Problem window_too_large() {
  return {400, "malformed_request",
          "The body's zstd window is over 8 MiB, the most that HTTP allows. Compress at level 19 or below, and "
          "without --long."};
}

Task<bool> claim_room(net::ByteBudget::Claim& claim, std::size_t bytes) {
  if (claim.grow_to(bytes)) co_return true;
  co_return co_await net::wait_for_room(claim);
}

}  // namespace

Task<bool> decode_body(Request& request) {
  const std::string coding = coding_of(request.client.request().fields);
  if (coding.empty()) co_return true;
  const auto decompressor = wire::Decompressor::of(coding);
  if (!decompressor) co_return request.fail(unknown_coding());

  const net::ServerLimits& limits = request.worker.server_limits();
  net::Body plain{.claim = request.body.claim().another()};
  net::ByteBudget::Claim working = plain.claim.another();
  for (std::string_view rest = request.body.bytes();;) {
    const std::size_t size = plain.bytes.size();
    // One byte past the limit shows that the body is too large.
    const std::size_t step =
        std::min(std::clamp(size, step_bytes_min, step_bytes_max), limits.body.bytes_max + 1 - size);
    bool has_room = co_await claim_room(plain.claim, size + step);
    if (has_room) has_room = co_await claim_room(working, decompressor->working_bytes(size + step));
    if (!has_room) co_return request.fail(apis::unreadable_request(net::Fault::no_memory_for_body, limits));
    const auto written = decompressor->step(rest, plain.bytes.prepare(step).first(step));
    if (!written && decompressor->wants_larger_window()) co_return request.fail(window_too_large());
    if (!written) co_return request.fail(corrupt_body(coding));
    plain.bytes.commit(*written);
    const bool too_large = plain.bytes.size() > limits.body.bytes_max;
    if (too_large) co_return request.fail(apis::unreadable_request(net::Fault::body_too_large, limits));
    if (decompressor->done()) break;
    co_await net::sleep_for(Duration::zero());  // the worker's other connections get their turn
  }
  request.body = Body(std::move(plain));
  co_return true;
}

}  // namespace warmroute::pipeline
