# Each is a file here that defines NAME_call. They are asked in this order whether they know a request.
set(apis
  openai
  responses
  sagemaker
  native
  anthropic
  jobs)

list(TRANSFORM apis APPEND _call)
list(JOIN apis ", " makers)
file(CONFIGURE OUTPUT all_apis.hpp CONTENT "MakeCall ${makers};\ninline constexpr std::array all_apis{${makers}};\n")

warmroute_library(PUBLIC warmroute_runtime warmroute_prompt warmroute_wire PRIVATE OpenSSL::Crypto)
target_include_directories(warmroute_apis PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
