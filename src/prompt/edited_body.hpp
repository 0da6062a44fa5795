#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "prompt/splice.hpp"

namespace warmroute::prompt {

// Each refers to the text that those before it have made.
using Splices = std::vector<Splice>;

// What the splices make of a body, as views into both.
std::vector<std::string_view> pieces_of(std::string_view body, std::span<const Splice> splices);
std::size_t size_of(std::string_view body, std::span<const Splice> splices);

struct Member {
  std::string_view key;
  std::string json;
  bool only_if_present = false;
};

// A padded body and edits to it, for a step that reads it or adds more. The body itself never changes.
class EditedBody {
 public:
  EditedBody(std::string_view body, std::span<const Splice> splices)
      : body_(body), splices_(splices.begin(), splices.end()) {}

  // Padded, and valid until the next edit. It takes a copy only if there are edits.
  [[nodiscard]] std::string_view text();
  void edit(std::optional<Splice> splice);
  // Does nothing to a body that is no JSON object, or repeats the key.
  void set_member(std::string_view key, const std::string& json) { edit(splice_to_set(text(), key, json)); }
  // The same for several, in one reading. False if it did nothing.
  bool set_members(std::span<const Member> members);

  [[nodiscard]] const Splices& splices() const& { return splices_; }
  [[nodiscard]] Splices splices() && { return std::move(splices_); }

 private:
  std::string_view body_;
  Splices splices_;
  std::string copy_;  // empty while it is out of date
};

}  // namespace warmroute::prompt
