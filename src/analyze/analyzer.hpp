#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "analyze/comparison.hpp"
#include "analyze/history.hpp"
#include "analyze/report.hpp"
#include "base/result.hpp"
#include "prompt/json_tree.hpp"
#include "prompt/models.hpp"

namespace warmroute::analyze {

// Finds what breaks prefixes in a log of requests, in one pass.
class Analyzer {
 public:
  static constexpr std::size_t line_bytes_max = std::size_t{32} << 20U;

  explicit Analyzer(prompt::Models models = {}, std::size_t history_bytes = History::default_bytes)
      : models_(std::move(models)), history_(history_bytes) {}

  // The text must be padded.
  void add_line(std::size_t line, std::string_view text);
  void add_bad_line(std::size_t line, const Error& error);

  [[nodiscard]] Report report() const;

 private:
  // The number tells apart the values of one kind in one text, and passages by what stands behind them.
  using Key = std::tuple<std::string, Fault, std::size_t>;

  void charge(std::size_t line, const Prompt& prompt, const Prompt& earlier, const Comparison& comparison,
              std::size_t hit_bytes);

  prompt::Models models_;
  prompt::JsonTree tree_;
  History history_;
  Report totals_;
  std::map<Key, Finding> findings_;
};

}  // namespace warmroute::analyze
