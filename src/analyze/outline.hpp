#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.hpp"
#include "base/template_order.hpp"

namespace warmroute::analyze {

// A path into a request body, made only of our own words.
struct Place {
  const char* member = "";
  const char* field = "";
  std::int32_t index = -1;
  std::int32_t part = -1;
};

// As in "messages[0].content[1]".
std::string to_string(const Place& place);

enum class Source : std::uint8_t { definition, system, user, assistant, tool };

// One text of a prompt: a message, a part of one, or an element of `tools` or `documents`.
struct Section {
  Place place;
  Hash digest = 0;          // of a definition, whatever the order of its keys
  std::uint32_t start = 0;  // of its framing
  std::uint32_t text_start = 0;
  std::uint32_t end = 0;
  Source source = Source::user;
};

// A line, a sentence or some such run. Its ends depend on the text around them and not on its offset, so equal text
// is cut alike wherever it stands.
struct Phrase {
  Hash hash = 0;
  std::uint32_t start = 0;
  std::uint32_t end = 0;

  // Shorter ones recur by chance.
  static constexpr std::uint32_t telling_bytes_min = 32;

  [[nodiscard]] std::uint32_t bytes() const { return end - start; }
  [[nodiscard]] bool telling() const { return bytes() >= telling_bytes_min; }
};

// A prompt's shape and hashes, without its text. Sections and phrases each cover the whole prompt.
struct Outline {
  Hash scope = 0;  // prompts of different scopes share no cache
  std::vector<Section> sections;
  std::vector<Phrase> phrases;

  // The one that holds this offset.
  [[nodiscard]] std::size_t section_at(std::size_t offset) const;
  [[nodiscard]] std::size_t phrase_at(std::size_t offset) const;

  // Where the text ends that an application may have written around this offset. Behind a user's words that is the
  // next reply: two chats that got the same answer share no template.
  [[nodiscard]] std::size_t template_end(std::size_t offset) const;
};

// A request's prompt as one text, in the order in which an engine reads it.
struct Prompt : Outline {
  std::string text;
  std::optional<TemplateOrder::Tools> tools;  // where its template has them, if the request has any

  [[nodiscard]] std::string_view between(std::size_t start, std::size_t end) const {
    return std::string_view(text).substr(start, end - start);
  }
};

void cut_into_phrases(Prompt& prompt);

}  // namespace warmroute::analyze
