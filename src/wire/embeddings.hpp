#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warmroute::wire {

std::string embeddings_request(std::string_view model, std::span<const std::string> texts);

// The vectors of a reply from /v1/embeddings, in the order of their texts. None unless all are sound and of one width.
std::vector<std::vector<float>> read_embeddings(std::string_view body);

}  // namespace warmroute::wire
