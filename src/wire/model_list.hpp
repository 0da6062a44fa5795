#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "base/template_order.hpp"

namespace warmroute::wire {

inline constexpr std::size_t model_names_max = 4096;  // ids and aliases together
inline constexpr std::size_t model_name_bytes_max = 1024;

struct ModelEntry {
  std::string id;
  std::vector<std::string> aliases;  // other names that the engine accepts
  std::string json;                  // the engine's whole entry as it wrote it, unchecked: see model_json
  std::string owner{};

  std::uint64_t context_tokens = 0;  // 0 unless the engine says
  std::string parent{};              // of an adapter
  std::string same_as{};             // the id of an earlier entry for which this is only another name
  TemplateOrder order{};             // a list does not tell it

  [[nodiscard]] const std::string& first_name() const { return same_as.empty() ? id : same_as; }
  // An adapter and a second name have their model's template.
  [[nodiscard]] const std::string& template_owner() const { return parent.empty() ? first_name() : parent; }

  bool operator==(const ModelEntry&) const = default;
};

// Reads the reply to GET /v1/models. Entries without an id, and repeats of one, are left out.
Result<std::vector<ModelEntry>> parse_model_list(std::string_view body);

// The entry of a model that no engine has described.
std::string own_model_json(std::string_view id);

// What clients are shown: the engine's entry, or our own where that is not strict JSON.
std::string model_json(const ModelEntry& model);

std::string model_list_body(std::span<const ModelEntry> models);

}  // namespace warmroute::wire
