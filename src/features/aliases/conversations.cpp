#include "features/aliases/conversations.hpp"

#include <algorithm>

#include "base/rendezvous.hpp"

// `known` has, for a mark at which a request has ended, its version's id as `pool`. As `replica` it has how many more
// conversations have gone on from there than have been seen to reach it.
namespace warmroute::features {
namespace {

constexpr std::size_t known_marks_max = 1'000'000;
constexpr std::size_t marks_looked_at_max = 64;
// So many conversations with one opening that nobody has sent alone: it is an application's example dialogue.
constexpr std::int64_t passers_of_examples = 3;

// Gives the number that it was before.
std::int64_t count_passers(Hash mark, std::int64_t change, runtime::Owners& known, Hash version = 0) {
  runtime::Owner note = known.find(mark).value_or(runtime::Owner());
  const auto before = static_cast<std::int64_t>(note.replica);
  note.replica = static_cast<Hash>(before + change);
  if (version != 0) note.pool = version;
  known.note(mark, note, known_marks_max);
  return before;
}

// By the last turns, and then by the opening, which outlasts what clients trim.
Hash version_had(std::span<const TurnMark> marks, runtime::Owners& known) {
  for (const auto key : {&TurnMark::with_system, &TurnMark::without_system, &TurnMark::last_two}) {
    for (std::size_t back = 1; back <= marks.size(); ++back) {
      if (back > marks_looked_at_max) back = marks.size();
      const Hash mark = marks[marks.size() - back].*key;
      const auto note = mark == 0 ? std::nullopt : known.find(mark);
      if (!note || note->pool == 0) continue;
      if (back < marks.size() || count_passers(mark, 1, known) < passers_of_examples) return note->pool;
    }
  }
  return 0;
}

const TurnMark& opening_of(std::span<const TurnMark> marks, runtime::Owners& known) {
  const TurnMark* opening = nullptr;
  for (const TurnMark& mark : marks.first(std::min(marks.size() - 1, marks_looked_at_max))) {
    const bool is_example = count_passers(mark.with_system, 1, known) >= passers_of_examples;
    if (opening == nullptr && !is_example) opening = &mark;
  }
  return opening == nullptr ? marks.back() : *opening;
}

}  // namespace

Hash version_noted(Hash key, const runtime::Owners& known) { return known.find(key).value_or(runtime::Owner()).pool; }

void note_version(Hash key, Hash version, runtime::Owners& known) {
  known.note(key, {.pool = version}, known_marks_max);
}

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
  const Hash had =
      is_session ? version_noted(marks.back().with_system, known) : version_had(marks.first(marks.size() - 1), known);
  const TurnMark& opening = had == 0 ? opening_of(marks, known) : marks.front();
  Preference preference = prefer_by(opening.with_system, alias);
  auto& versions = preference.versions;
  const auto kept = std::ranges::find(versions, had, [](const auto* version) { return hash_bytes(version->label); });
  if (kept != versions.end()) std::rotate(versions.begin(), kept, kept + 1);
  preference.is_new = had == 0 && &opening == &marks.back();

  for (const Hash mark : {marks.back().with_system, marks.back().without_system, marks.back().last_two}) {
    if (mark != 0) count_passers(mark, -1, known, hash_bytes(versions.front()->label));
  }
  return preference;
}

}  // namespace warmroute::features
