#pragma once

#include <span>
#include <string>
#include <vector>

#include "lab/sim/study.hpp"

namespace warmroute::sim {

struct Fact {
  std::string name;
  std::string value;
};

// What a study was given that its report does not hold.
std::vector<Fact> facts_of(const Study& study, std::span<const std::string> events);

// A simulator's report as one page that needs no script and no network. `inputs` are listed after the report's own.
std::string html_report(const Report& report, std::span<const Fact> inputs = {});

// The page's plots, each a <figure>.
std::string html_figures(const Report& report);

}  // namespace warmroute::sim
