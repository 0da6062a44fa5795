#pragma once

#include "request/request.hpp"

// In a pool whose replicas hand KV cache to each other. pipeline/split.hpp runs the legs.
namespace warmroute::features {

struct TransferTerms {
  std::optional<core::Refusal> refusal{};
  bool may_split = false;
  bool may_split_rooms = false;
  std::size_t batch = 0;  // its prompts, if they are given as a list
};

// It reads the whole body.
TransferTerms transfer_terms(const Request& request, std::string_view body);

}  // namespace warmroute::features
