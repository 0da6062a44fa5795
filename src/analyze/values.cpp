#include "analyze/values.hpp"

#include <algorithm>
#include <array>
#include <bitset>
#include <cctype>
#include <cstring>
#include <initializer_list>

namespace warmroute::analyze {
namespace {

constexpr std::size_t npos = std::string_view::npos;

// A longer difference is content, such as another document.
constexpr std::size_t value_bytes_max = 160;
// This much equal text ends a value.
constexpr std::size_t anchor_bytes = 12;
constexpr std::size_t anchor_buckets = 4096;
constexpr std::size_t cue_bytes = 24;
constexpr std::size_t label_bytes_min = 4;  // with the line break before it

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return static_cast<unsigned char>(c) >= 0x80 || std::isalpha(c) != 0; }
bool is_word(char c) { return is_digit(c) || is_letter(c); }

// Whether the byte belongs to the same value as its neighbours, as all do in "2026-03-01 10:15:00".
bool joins(std::string_view text, std::size_t at) {
  if (is_word(text[at])) return true;
  if (at == 0 || at + 1 == text.size()) return false;
  if (text[at] == ' ') return is_digit(text[at - 1]) && is_digit(text[at + 1]);
  return std::string_view("-:./_+@").find(text[at]) != npos && is_word(text[at - 1]) && is_word(text[at + 1]);
}

// In a shape, 9 is any digit and f any hexadecimal one.
std::size_t find_shape(std::string_view text, std::string_view shape) {
  const auto fits = [](char c, char wanted) {
    if (wanted == 'f') return std::isxdigit(static_cast<unsigned char>(c)) != 0;
    return wanted == '9' ? is_digit(c) : c == wanted;
  };
  const auto found = std::ranges::search(text, shape, fits);
  return found.empty() ? npos : static_cast<std::size_t>(found.begin() - text.begin());
}

bool has_shape(std::string_view text, std::initializer_list<std::string_view> shapes) {
  return std::ranges::any_of(shapes, [text](std::string_view shape) { return find_shape(text, shape) != npos; });
}

bool is_timestamp(std::string_view value) {
  const std::size_t digits = std::min(value.find_first_not_of("0123456789"), value.size());
  const bool is_epoch = (digits == 10 || digits == 13) && value >= "15" && value < "22";
  return is_epoch || has_shape(value, {"9:99", "9999-99-99", "9/9999", "9999/99/", "99999999T99"});
}

// Whether the text starts with a day's or a month's name, whole or in three letters.
bool starts_with_calendar_word(std::string_view text) {
  constexpr std::array<std::string_view, 19> names{
      "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday",  "Sunday",  "January",  "February", "March",
      "April",  "May",     "June",      "July",     "August", "September", "October", "November", "December"};
  const std::string_view word(text.begin(), std::ranges::find_if_not(text, is_word));
  return std::ranges::any_of(names,
                             [word](std::string_view name) { return word == name || word == name.substr(0, 3); });
}

// Where a date in words starts, as in "Sunday, March 1, 2026 at 9:58", if the value at `start` is a part of one.
std::size_t written_date_start(std::string_view text, std::size_t start, std::size_t floor) {
  const std::string_view value = text.substr(start);
  const bool named = starts_with_calendar_word(value);
  if (value.empty() || (!named && !is_digit(value[0]))) return npos;
  // A name alone may be a person's.
  if (named && std::ranges::none_of(value.substr(0, cue_bytes), is_digit)) return npos;
  std::size_t found = named ? start : npos;
  for (std::size_t at = start; at-- > floor;) {
    if (!is_word(text[at]) || (at > 0 && is_word(text[at - 1]))) continue;
    const std::string_view word = text.substr(at);
    if (starts_with_calendar_word(word)) {
      found = at;
    } else if (!is_digit(word[0]) && !word.starts_with("at ")) {
      break;
    }
  }
  return found;
}

bool announces_name(std::string_view before) {
  std::string lower(before);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  constexpr std::array cues{"user", "name", "customer", "assisting", "helping", "talking", "speaking", "chatting"};
  return std::ranges::any_of(cues, [&lower](const char* cue) { return lower.find(cue) != npos; });
}

std::size_t anchor_bucket(std::string_view text, std::size_t at) {
  std::uint64_t first_bytes = 0;
  static_assert(sizeof first_bytes <= anchor_bytes);
  std::memcpy(&first_bytes, &text[at], sizeof first_bytes);
  return scramble(first_bytes) % anchor_buckets;
}

// How many bytes each side must skip to agree again; the fewest in sum.
std::optional<std::pair<std::size_t, std::size_t>> skips_to_agree(std::string_view ours, std::string_view theirs) {
  // Most pairs of texts have no anchor in common, which this shows without a search for each.
  std::bitset<anchor_buckets> their_anchors;
  for (std::size_t at = 0; at + anchor_bytes <= theirs.size(); ++at) their_anchors.set(anchor_bucket(theirs, at));

  std::optional<std::pair<std::size_t, std::size_t>> best;
  for (std::size_t skip = 0; skip + anchor_bytes <= ours.size(); ++skip) {
    if (best && skip >= best->first + best->second) break;
    if (!their_anchors.test(anchor_bucket(ours, skip))) continue;
    const std::size_t found = theirs.find(ours.substr(skip, anchor_bytes));
    if (found != npos && (!best || skip + found < best->first + best->second)) best = {skip, found};
  }
  return best;
}

// A line's end parts two values, even if the label between them is too short to be an anchor.
std::optional<std::pair<std::size_t, std::size_t>> skips_over_value(std::string_view ours, std::string_view theirs) {
  const auto skips = skips_to_agree(ours, theirs);
  if (!skips) return std::nullopt;
  const std::size_t our_end = ours.substr(0, skips->first).find('\n');
  const std::size_t their_end = theirs.substr(0, skips->second).find('\n');
  if (our_end == npos || their_end == npos) return skips;
  const bool same_label = ours.substr(our_end, label_bytes_min) == theirs.substr(their_end, label_bytes_min);
  return same_label ? std::pair(our_end, their_end) : *skips;
}

std::string_view window(const Prompt& prompt, std::size_t at) {
  const std::size_t room = prompt.sections[prompt.section_at(at)].end - at;
  return prompt.between(at, at + std::min(room, value_bytes_max) + anchor_bytes);
}

}  // namespace

std::optional<Break> find_value(const Prompt& prompt, std::size_t at, const Prompt& earlier, std::size_t earlier_at) {
  const Section& section = prompt.sections[prompt.section_at(at)];
  if (at < section.text_start) return std::nullopt;
  const auto skips = skips_over_value(window(prompt, at), window(earlier, earlier_at));
  if (!skips) return std::nullopt;

  // The difference grows to whole words.
  const std::string_view text = prompt.between(section.text_start, section.end);
  const std::size_t differs = at - section.text_start;
  const std::size_t agrees = differs + skips->first;
  std::size_t start = differs;
  std::size_t end = agrees;
  const std::size_t back_max = std::min({differs, earlier_at, value_bytes_max / 4});
  while (differs - start < back_max && joins(text, start - 1)) --start;
  while (end < text.size() && end - agrees < anchor_bytes && joins(text, end)) ++end;
  const std::string_view value = text.substr(start, end - start);

  Fault fault = Fault::value;
  std::size_t label_bytes = 0;  // as in "id:" or "time:"
  if (const std::size_t uuid = find_shape(value, "ffffffff-ffff-ffff-ffff-ffffffffffff"); uuid != npos) {
    fault = Fault::uuid;
    label_bytes = uuid;
  } else if (const std::size_t date = written_date_start(text, start, differs - back_max); date != npos) {
    fault = Fault::timestamp;
    start = date;
  } else if (is_timestamp(value) && value.size() <= value_bytes_max / 3) {
    fault = Fault::timestamp;
    label_bytes = value.find(':') < value.find_first_of("0123456789") ? value.find(':') + 1 : 0;
  } else if (section.source != Source::system && section.source != Source::user) {
    return std::nullopt;  // another tool or another reply
  } else if (std::ranges::any_of(value, is_letter) && std::ranges::count(value, ' ') < 4 &&
             announces_name(text.substr(start - std::min(start, cue_bytes), std::min(start, cue_bytes)))) {
    fault = Fault::user_name;
  }
  const std::size_t back = differs - std::min(start + label_bytes, differs);
  return Break{.fault = fault,
               .start = at - back,
               .end = section.text_start + end,
               .earlier_start = earlier_at - back,
               .earlier_end = earlier_at + skips->second + (end - agrees)};
}

}  // namespace warmroute::analyze
