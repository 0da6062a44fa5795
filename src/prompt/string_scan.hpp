#pragma once

// Searches inside JSON strings, which is where nearly all of a prompt's bytes are. Both read into the padding.
namespace warmroute::prompt {

struct StringEnd {
  const char* quote = nullptr;  // `end` if the string is not closed
  bool plain = true;            // it surely has no needless escape
};

// `start` follows the opening quote, and the two bytes before it are readable.
StringEnd find_string_end(const char* start, const char* end);

// Where the next "\u" or "\/" begins, or `end`.
const char* find_needless_escape(const char* at, const char* end);

// Whether an odd number of backslashes stands before `at`. `start` is not inside an escape.
bool is_escaped(const char* at, const char* start);

}  // namespace warmroute::prompt
