#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/template_order.hpp"

namespace warmroute::prompt {

// What a prompt depends on, other than its request.
struct ModelTraits {
  std::string cache_name{};  // the one of a model's several names under which all are hashed; empty for its own
  TemplateOrder order{};

  bool operator==(const ModelTraits&) const = default;
};

struct Models {
  std::map<std::string, ModelTraits, std::less<>> named;  // under "" is the model of requests that name none
  ModelTraits unlisted{};

  [[nodiscard]] const ModelTraits& operator[](std::string_view name) const {
    const auto found = named.find(name);
    return found == named.end() ? unlisted : found->second;
  }

  bool operator==(const Models&) const = default;
};

}  // namespace warmroute::prompt
