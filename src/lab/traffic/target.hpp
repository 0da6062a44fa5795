#pragma once

#include <cstdint>
#include <string>

#include "base/address.hpp"
#include "base/time.hpp"

namespace warmroute::traffic {

enum class Api : std::uint8_t { chat, completions, responses, messages };  // the last two only from a log

// An OpenAI-compatible server, and how to speak to it.
struct Target {
  Url url;
  std::string model;        // may be empty for logged bodies, which then keep their own
  Duration patience = 60s;  // a request fails after this much silence
  std::string api_key;
  Api api = Api::chat;      // logged bodies tell their own
  bool ignore_eos = false;  // asks for every token of max_tokens; not all servers accept it
};

struct Request {
  Api api = Api::chat;
  std::string body;
};

}  // namespace warmroute::traffic
