#include <algorithm>

#include "analyze/analyzer.hpp"
#include "analyze/breaker_watch.hpp"
#include "analyze/prompt_reader.hpp"
#include "prompt/reader.hpp"
#include "target.hpp"

void fuzz(std::string_view input) {
  using namespace warmroute;
  analyze::Analyzer analyzer({}, std::size_t{64} << 10U);
  analyze::BreakerWatch watch;
  prompt::JsonTree tree;
  for (std::size_t number = 1; !input.empty(); ++number) {
    const std::size_t size = std::min(input.find('\n'), input.size());
    const std::string padded = std::string(input.substr(0, size)) + std::string(prompt::padding_bytes, ' ');
    const std::string_view line(padded.data(), size);
    analyzer.add_line(number, line);
    if (const auto read = analyze::read_prompt(tree, line)) watch.add(*read);
    input.remove_prefix(std::min(size + 1, input.size()));
  }
  const analyze::Report report = analyzer.report();
  std::uint64_t hit_bytes = report.hit_bytes;
  for (const auto& finding : report.findings) hit_bytes += finding.gained_bytes;
  require(hit_bytes <= report.prompt_bytes);
  require(std::ranges::all_of(to_text(report), [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }));
}
