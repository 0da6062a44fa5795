#pragma once

#include <string_view>

#include "base/engine_report.hpp"

namespace warmroute::wire {

// Reads GET /metrics of vLLM, SGLang or llama.cpp. Data-parallel ranks are added up. Other text gives an empty report.
EngineReport read_engine_metrics(std::string_view prometheus_text);

// Reads llama.cpp's GET /props.
EngineReport read_llama_props(std::string_view json);

}  // namespace warmroute::wire
