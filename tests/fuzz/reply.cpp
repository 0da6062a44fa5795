#include "pipeline/event_gate.hpp"
#include "target.hpp"
#include "wire/reply_reader.hpp"
#include "wire/usage_filter.hpp"

using namespace warmroute;

void fuzz(std::string_view input) {
  wire::ReplyReader whole_body;
  whole_body.read_body(input);

  wire::ReplyReader cut_body;
  wire::ReplyReader stream;
  wire::UsageFilter filter;
  pipeline::EventGate gate;
  wire::ReplyReader lines(wire::done_line);
  pipeline::EventGate line_gate(/*in_lines=*/true);
  std::string passed;
  const std::size_t piece_bytes = 1 + (input.size() % 29);
  for (std::size_t at = 0; at < input.size(); at += piece_bytes) {
    const auto piece = input.substr(at, piece_bytes);
    cut_body.read_body(piece);
    const auto events = gate.pass(piece);
    lines.read_lines(line_gate.pass(piece));
    stream.read_events(events);
    filter.pass(events, at + piece_bytes >= input.size());
    passed += events;
  }
  require(cut_body.usage() == whole_body.usage());
  require(cut_body.error_status() == whole_body.error_status());
  require(cut_body.generated_nothing() == whole_body.generated_nothing());
  require(passed.append(gate.held()) == input);
}
