#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Shows a gateway's JSON on a terminal. Its strings come from clients and engines, so none may act on that terminal.
namespace warmroute::app {

using Json = nlohmann::ordered_json;
using Rows = std::vector<std::vector<std::string>>;

// These read what a JSON pointer names. A value that is absent, null or of another type shows as a dash.
std::optional<double> number_at(const Json& json, const std::string& pointer);
std::string text_at(const Json& json, const std::string& pointer, std::string_view otherwise = "-");
std::string count_at(const Json& json, const std::string& pointer);
std::string percent_at(const Json& json, const std::string& pointer);
std::string seconds_at(const Json& json, const std::string& pointer);

// "120 new, 40 evicted, ..."
std::string misses_text(const Json& json);

void print_rows(const Rows& rows);
void print_json(const Json& json);

}  // namespace warmroute::app
