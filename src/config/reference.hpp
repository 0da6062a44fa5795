#pragma once

#include <string>

namespace warmroute::config {

// A Markdown table of every option.
std::string reference_table();

}  // namespace warmroute::config
