#include "features/aliases/conversations.hpp"

#include <algorithm>

#include "base/rendezvous.hpp"

// `known` has, for a mark at which a request has ended, its version's id as `pool`. For one that requests have only
// passed, it counts them as `replica`.
namespace warmroute::features {
namespace {

constexpr std::size_t known_marks_max = 1'000'000;
constexpr std::size_t marks_looked_at_max = 64;
// So many conversations with one opening that nobody has sent alone: it is an application's example dialogue.
constexpr Hash passers_of_examples = 3;

// The last turns, and then the opening, which outlasts what clients trim.
Hash version_had(std::span<const TurnMark> marks, const runtime::Owners& known) {
  for (const auto key : {&TurnMark::with_system, &TurnMark::without_system}) {
    for (std::size_t back = 1; back <= marks.size(); ++back) {
      if (back > marks_looked_at_max) back = marks.size();
      const auto note = known.find(marks[marks.size() - back].*key);
      if (note && note->pool != 0) return note->pool;
    }
  }
  return 0;
}

const TurnMark& opening_of(std::span<const TurnMark> marks, runtime::Owners& known) {
  const TurnMark* opening = nullptr;
  for (const TurnMark& mark : marks.first(std::min(marks.size() - 1, marks_looked_at_max))) {
    runtime::Owner note = known.find(mark.with_system).value_or(runtime::Owner());
    if (opening == nullptr && note.replica < passers_of_examples) opening = &mark;
    ++note.replica;
    known.note(mark.with_system, note, known_marks_max);
  }
  return opening == nullptr ? marks.back() : *opening;
}

}  // namespace

Preference prefer_by(Hash key, const runtime::Alias& alias) {
  Preference preference{.is_new = true};
  for (const runtime::Version& version : alias.versions) {
    if (version.weight > 0) preference.versions.push_back(&version);
  }
  std::ranges::sort(preference.versions, {}, [key](const runtime::Version* version) {
    return rendezvous_rank(key, hash_bytes(version->label), version->weight);
  });
  return preference;
}

Preference prefer_for(std::span<const TurnMark> marks, bool is_session, const runtime::Alias& alias,
                      runtime::Owners& known) {
  const Hash had = version_had(is_session ? marks : marks.first(marks.size() - 1), known);
  const TurnMark& opening = had == 0 ? opening_of(marks, known) : marks.front();
  Preference preference = prefer_by(opening.with_system, alias);
  auto& versions = preference.versions;
  const auto kept = std::ranges::find(versions, had, [](const auto* version) { return hash_bytes(version->label); });
  if (kept != versions.end()) std::rotate(versions.begin(), kept, kept + 1);
  preference.is_new = had == 0 && &opening == &marks.back();

  const runtime::Owner note{.pool = hash_bytes(versions.front()->label)};
  known.note(marks.back().with_system, note, known_marks_max);
  known.note(marks.back().without_system, note, known_marks_max);
  return preference;
}

}  // namespace warmroute::features
