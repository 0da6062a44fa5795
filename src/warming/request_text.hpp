#pragma once

#include <string_view>

#include "base/result.hpp"
#include "prompt/reader.hpp"
#include "warming/request.hpp"

// Turns request bodies into warming requests. It parses and writes whole bodies, so it stays off the request path.
namespace warmroute::warming {

constexpr bool can_warm(prompt::Api api) {
  using enum prompt::Api;
  return api == chat || api == completions || api == messages || api == responses;
}

// The body's whole prompt is the prefix. No error quotes it.
Result<SharedRequest> declared_request(std::string_view body);

// With the hashes that the request has on these models. It stays as it is if its prefix would be empty.
SharedRequest reread(const SharedRequest& declared, const prompt::Models& models);

// Cuts a real request soon after the block `end`, and keeps only what shapes its prompt. Null if that cannot be done.
SharedRequest found_request(prompt::Api api, std::string_view body, Block end, const prompt::Models& models = {});

}  // namespace warmroute::warming
