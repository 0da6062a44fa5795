#pragma once

#include <string_view>
#include <vector>

#include "base/hash.hpp"

namespace warmroute::features {

// What a client had said by the time of one reply. What models said is left out, since clients rewrite it.
struct TurnMark {
  Hash with_system = 0;
  Hash without_system = 0;  // for an application whose system text changes from turn to turn
  Hash last_two = 0;        // for one that drops old turns; 0 for a first turn
};

// One for each reply that a conversation has had, and one for that which it asks for. None if the body is no
// conversation. It must be padded.
std::vector<TurnMark> turn_marks(std::string_view body, Hash scope);

}  // namespace warmroute::features
