#pragma once

#include <string>
#include <string_view>

#include "wire/error_body.hpp"

namespace warmroute::wire {

struct SageMakerError {
  unsigned status;
  std::string_view type;  // for x-amzn-ErrorType
  std::string body;
};

SageMakerError sagemaker_error(const Problem& problem);

// The frame that ends an event stream in failure.
std::string sagemaker_error_frame(const Problem& problem);

}  // namespace warmroute::wire
