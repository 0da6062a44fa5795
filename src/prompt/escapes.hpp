#pragma once

#include <string>
#include <string_view>

// JSON can spell one text in many ways, and all must hash alike. Undoing every escape would be the largest cost of a
// request, so texts are compared in the spelling that most clients send already: the plain spelling escapes only
// quotes, backslashes and the five control characters that have a letter.
namespace warmroute::prompt {

// `json` is what stands between a string's quotes, with padding behind it. Returns `json` itself if that is plain, and
// otherwise writes to `out`: no more than it reads. Lone surrogates are accepted.
std::string_view plain_spelling(std::string_view json, char* out);

// The plain spelling of a text.
std::string escaped(std::string_view text);

// The text that a plain spelling stands for.
std::string unescaped(std::string_view plain);

}  // namespace warmroute::prompt
