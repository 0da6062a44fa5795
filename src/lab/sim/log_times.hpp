#pragma once

#include <optional>
#include <string_view>

namespace warmroute::sim {

// Milliseconds since 1970, from "2024-05-10 00:00:00.0099+00:00" and ISO 8601's like, or from nginx's
// "10/May/2024:00:00:00 +0000". A time without a zone counts as UTC.
std::optional<double> unix_ms_of(std::string_view date);

}  // namespace warmroute::sim
