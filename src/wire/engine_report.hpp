#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/engine_report.hpp"

namespace warmroute::wire {

// Reads GET /metrics of vLLM, SGLang or llama.cpp. Other text gives an empty report.
// Data-parallel ranks are added up, unless one is asked for.
EngineReport read_engine_metrics(std::string_view prometheus_text, std::optional<std::uint32_t> rank = {});

// Whether a JSON object has this member, and it is true.
bool read_flag(std::string_view json, std::string_view key);

// Reads llama.cpp's GET /props.
EngineReport read_llama_props(std::string_view json);

}  // namespace warmroute::wire
