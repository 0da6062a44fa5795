#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string_view>

namespace warmroute::wire {

enum class Engine : std::uint8_t { unknown, vllm, sglang, llama_cpp };

// Major, minor and patch. All are 0 if it is unknown.
using Release = std::array<std::uint32_t, 3>;

struct EngineBuild {
  Engine engine = Engine::unknown;
  Release release{};

  auto operator<=>(const EngineBuild&) const = default;
};

// Reads "version" in the reply to vLLM's /version or SGLang's /server_info.
Release read_release(std::string_view json);

}  // namespace warmroute::wire
