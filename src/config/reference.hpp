#pragma once

#include <string>

namespace warmroute::config {

// Every setting, as a page of Markdown.
std::string reference_page();

// For editors. It knows each value's shape, but not the rules between values.
std::string json_schema();

}  // namespace warmroute::config
