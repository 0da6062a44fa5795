#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "prompt/edited_body.hpp"
#include "prompt/json_tree.hpp"
#include "prompt/reader.hpp"

// The bytes of a cascade: what the small model is asked, and what its answer says. Bodies must be padded.
namespace warmroute::features {

// Makes a request ask for log-probabilities. True if the client had not, and so must not see them.
bool ask_for_logprobs(prompt::Api api, prompt::EditedBody& body);

// The small model's whole reply, as JSON or as events. It points into the reply.
class Draft {
 public:
  Draft(std::string_view reply, bool events);

  // It could not be read, or it tells of an error.
  [[nodiscard]] bool failed() const { return failed_; }
  // Over every token of every choice.
  [[nodiscard]] std::optional<double> mean_logprob() const;
  // The same bytes, with null for each choice's `logprobs`.
  [[nodiscard]] std::string without_logprobs() const;

 private:
  void read_events();
  void read_object(std::string_view object);
  void read_choice(std::string_view choice);
  void add(const prompt::Node& logprob);

  std::string_view reply_;
  prompt::JsonTree tree_;
  std::vector<std::string_view> logprobs_;
  double sum_ = 0;
  std::size_t tokens_ = 0;
  bool failed_ = false;
};

}  // namespace warmroute::features
