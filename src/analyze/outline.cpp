#include "analyze/outline.hpp"

#include <algorithm>
#include <array>

namespace warmroute::analyze {
namespace {

// Past this many, each section is one phrase.
constexpr std::size_t phrases_max = std::size_t{1} << 19U;

constexpr auto may_end_phrase = [] {
  std::array<bool, 256> table{};
  for (const char c : std::string_view("\n>.:]")) table.at(static_cast<unsigned char>(c)) = true;
  return table;
}();

// Text without punctuation is cut where its last eight bytes hash to a rare value.
std::size_t phrase_bytes(std::string_view text) {
  const char* const bytes = text.data();
  const bool* const ends = may_end_phrase.data();
  const std::size_t size = text.size();
  std::uint64_t window = 0;
  for (std::size_t count = 1; count < size; ++count) {
    const auto byte = static_cast<unsigned char>(bytes[count - 1]);
    if (ends[byte] && (byte == '\n' || byte == '>' || bytes[count] == ' ')) return count;
    window = (window << 8U) | byte;
    if ((window * 0x9e3779b97f4a7c15U) >> 57U == 0 && count >= Phrase::telling_bytes_min) return count;
  }
  return size;
}

template <class Range>
std::size_t index_at(const Range& ranges, std::size_t offset) {
  const auto found = std::ranges::partition_point(ranges, [offset](const auto& each) { return each.end <= offset; });
  return std::min(static_cast<std::size_t>(found - ranges.begin()), ranges.size() - 1);
}

}  // namespace

std::string to_string(const Place& place) {
  const auto subscript = [](std::int32_t index) { return index < 0 ? "" : '[' + std::to_string(index) + ']'; };
  return place.member + subscript(place.index) + place.field + subscript(place.part);
}

std::size_t Outline::section_at(std::size_t offset) const { return index_at(sections, offset); }
std::size_t Outline::phrase_at(std::size_t offset) const { return index_at(phrases, offset); }

std::size_t Outline::template_end(std::size_t offset) const {
  std::size_t index = section_at(offset);
  if (sections[index].source <= Source::system) return sections.back().end;
  while (index < sections.size() && sections[index].source <= Source::user) ++index;
  return index == sections.size() ? sections.back().end : sections[index].start;
}

void cut_into_phrases(Prompt& prompt) {
  const auto add = [&prompt](std::uint32_t start, std::uint32_t end) {
    prompt.phrases.push_back({.hash = hash_bytes(prompt.between(start, end)), .start = start, .end = end});
  };
  for (const Section& section : prompt.sections) {
    if (section.start < section.text_start) add(section.start, section.text_start);
    for (std::uint32_t start = section.text_start; start < section.end; start = prompt.phrases.back().end) {
      const std::string_view rest = prompt.between(start, section.end);
      const std::size_t bytes = prompt.phrases.size() < phrases_max ? phrase_bytes(rest) : rest.size();
      add(start, start + static_cast<std::uint32_t>(bytes));
    }
  }
}

}  // namespace warmroute::analyze
