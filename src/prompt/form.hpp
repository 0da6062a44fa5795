#pragma once

#include <string_view>

namespace warmroute::prompt {

// The `model` field of a multipart/form-data body, whose first line gives the boundary. Empty for any other body,
// and for a form that names two models.
std::string_view model_in_form(std::string_view body);

}  // namespace warmroute::prompt
