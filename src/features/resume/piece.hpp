#pragma once

#include <string_view>

#include "prompt/reader.hpp"

namespace warmroute::features {

// What one event of a chat, a completion or a message adds to its reply.
struct Piece {
  std::string_view channel;  // the member that has its text; empty for none
  std::string_view text;     // with its escapes
  std::string_view frame;    // the type of a Messages event that has no text
  bool opens = false;        // it has only the role
  bool is_empty = false;     // it has not even an empty text
  bool finishes = false;
  bool ends = false;
  bool is_error = false;
  bool is_opaque = false;  // a call to a tool, or anything else that could not be taken up halfway
};

// Valid until the thread's next call.
Piece read_piece(prompt::Api api, std::string_view data);

}  // namespace warmroute::features
