#include "lab/emulator/refusal.hpp"

#include <fmt/format.h>

#include "wire/json_text.hpp"

namespace warmroute::emulator {

std::string error_body(const Refusal& refusal) {
  return fmt::format(R"({{"error":{{"message":{},"type":"{}","param":{},"code":{}}}}})",
                     wire::json_string(refusal.message), refusal.status == 404 ? "NotFoundError" : "BadRequestError",
                     refusal.member.empty() ? "null" : wire::json_string(refusal.member), refusal.status);
}

}  // namespace warmroute::emulator
