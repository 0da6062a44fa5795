#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "base/result.hpp"
#include "config/node.hpp"

namespace warmroute::config {

// Collects what is wrong, so that one run reports it all. A message never repeats a value that failed to parse: it may
// be a secret in the wrong place.
class Mistakes {
 public:
  explicit Mistakes(std::string file) : file_(std::move(file)) {}

  void add(const Place& place, const std::string& message);
  // Of what is valid, and may not be meant.
  void advise(const Place& place, const std::string& message) { advice_.insert(describe(place) + ": " + message); }

  [[nodiscard]] std::vector<std::string> advice() const { return {advice_.begin(), advice_.end()}; }
  [[nodiscard]] bool empty() const { return found_.empty(); }

  // "gateway.yaml:12", or the flag or variable.
  [[nodiscard]] std::string describe(const Place& place) const;

  // One a line, in the order of the file.
  [[nodiscard]] Error to_error() const;

 private:
  std::string file_;
  std::set<std::pair<int, std::string>> found_;  // a set, because every pool reads the same flag
  std::set<std::string> advice_;
};

}  // namespace warmroute::config
