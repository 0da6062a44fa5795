#pragma once

#include <string>
#include <string_view>

namespace warmroute::wire {

// Takes out of a stream the event that exists only because we asked for usage. Events that have a choice or an error
// pass with whatever usage is on them, since some engines put it there unasked.
class UsageFilter {
 public:
  // What may now go to the client; with `last`, nothing is kept back. Valid until the next call.
  std::string_view pass(std::string_view complete_events, bool last);

 private:
  void take(std::string_view event);
  void release();

  std::string passed_;
  // Asked for usage, llama.cpp moves its timings from its textless finish event to the usage event. The finish event
  // waits here to get them back.
  std::string finish_event_;
};

}  // namespace warmroute::wire
