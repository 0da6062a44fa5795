#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace warmroute::prompt {

// The `model` field of a multipart/form-data body, whose first line gives the boundary. Empty for any other body,
// and for a form that names two models.
std::string_view model_in_form(std::string_view body);

struct FormField {
  std::string_view name;
  std::string_view value;
};

// Nothing unless the form is so plainly written that every server finds the same fields in it.
std::optional<std::vector<FormField>> plain_form_fields(std::string_view content_type, std::string_view body);

}  // namespace warmroute::prompt
