#pragma once

#include <span>

#include "features/aliases/turns.hpp"
#include "runtime/aliases.hpp"

namespace warmroute::features {

struct Preference {
  std::vector<const runtime::Version*> versions;  // those with a weight, in the order in which to try them
  bool is_new = false;                            // the conversation begins here
};

// The version that the conversation has had, or else one that its opening draws by the weights, as it would at any
// other gateway. The first is remembered.
Preference prefer_for(std::span<const TurnMark> marks, bool is_session, const runtime::Alias& alias,
                      runtime::Owners& known);
Preference prefer_by(Hash key, const runtime::Alias& alias);

// A version's id is the hash of its label, and 0 stands for none.
Hash version_noted(Hash key, const runtime::Owners& known);
void note_version(Hash key, Hash version, runtime::Owners& known);

}  // namespace warmroute::features
