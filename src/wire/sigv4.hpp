#pragma once

#include <chrono>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/access_key.hpp"
#include "base/result.hpp"
#include "wire/error_body.hpp"

// Verifies AWS Signature Version 4, and SageMaker's bearer tokens, which are presigned requests. Any region will do.
namespace warmroute::wire {

inline constexpr std::string_view sigv4_scheme = "AWS4-HMAC-SHA256";
inline constexpr std::string_view bearer_token_prefix = "sagemaker-api-key-";

struct SignedRequest {
  std::string_view method;
  std::string_view target;
  std::string_view authorization;
  std::function<std::string(std::string_view name)> field;  // its values, joined by commas
  std::string_view body;
  std::string_view body_digest{};  // if given, it stands for a body that has not been read
};

// The key that signed, or why the client is refused.
using Signer = Result<const AccessKey*, Problem>;

Signer verify_signature(const SignedRequest& request, std::span<const AccessKey> keys, std::chrono::sys_seconds now);
// All that can be checked without the body. The key is only the one that the request names.
Signer alleged_signer(const SignedRequest& request, std::span<const AccessKey> keys, std::chrono::sys_seconds now);
Signer verify_bearer_token(std::string_view token, std::span<const AccessKey> keys, std::chrono::sys_seconds now);

}  // namespace warmroute::wire
