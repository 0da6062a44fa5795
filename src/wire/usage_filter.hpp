#pragma once

#include <string>
#include <string_view>

namespace warmroute::wire {

// Turns a stream for which we asked for usage into the one that the engine would have sent unasked. Events that have a
// choice or an error pass with whatever usage they count, since some engines put it there unasked.
class UsageFilter {
 public:
  // What may now go to the client; with `last`, nothing is kept back. Valid until the next call.
  std::string_view pass(std::string_view complete_events, bool last);

 private:
  void take(std::string_view event);
  void release();

  std::string passed_;
  // Asked for usage, vLLM moves its system_fingerprint, and llama.cpp its timings, from the finish event to the usage
  // event, which follows at once. The finish event waits here to get them back.
  std::string finish_event_;
};

}  // namespace warmroute::wire
