#include "features/resume/piece.hpp"

#include "prompt/format.hpp"

namespace warmroute::features {
namespace {

void read_texts(const prompt::Node& holder, std::span<const std::string_view> channels, Piece& piece) {
  for (const std::string_view channel : channels) {
    const prompt::Node& value = holder[channel];
    if (value.kind != prompt::Kind::string || value.text.empty()) continue;
    // Some engines give reasoning under both of its names.
    piece.is_opaque = piece.is_opaque || !piece.channel.empty();
    piece.channel = channel;
    piece.text = value.text;
  }
}

void read_choice(prompt::Api api, const prompt::Node& choice, Piece& piece) {
  piece.finishes = !choice["finish_reason"].empty();
  piece.is_error = piece.is_error || choice["finish_reason"].text == "error" || choice["finish_reason"].text == "abort";
  if (api == prompt::Api::completions) return read_texts(choice, prompt::keys("text"), piece);
  const prompt::Node& delta = choice["delta"];
  constexpr auto channels = prompt::keys("content", "reasoning", "reasoning_content");
  read_texts(delta, channels, piece);
  for (const prompt::Node& member : delta) {
    if (!member.empty() && member.key != "role" && std::ranges::count(channels, member.key) == 0)
      piece.is_opaque = true;
  }
  piece.opens = !delta["role"].empty() && piece.text.empty() && !piece.finishes;
  piece.is_empty = delta.empty() && !piece.finishes;
}

void read_message_event(const prompt::JsonTree& event, Piece& piece) {
  const std::string_view type = event["type"].text;
  const std::string_view block = event["content_block"]["type"].text;
  piece.is_error = piece.is_error || type == "error";
  piece.finishes = type == "message_delta";
  piece.ends = type == "message_stop";
  piece.is_opaque = !block.empty() && block != "text" && block != "thinking";
  if (type == "content_block_delta") {
    read_texts(event["delta"], prompt::keys("text", "thinking"), piece);
    if (event["delta"]["type"].text == "signature_delta") piece.frame = "signature";
  } else if (type != "ping" && !piece.finishes && !piece.ends) {
    piece.frame = type;
  }
}

}  // namespace

Piece read_piece(prompt::Api api, std::string_view data) {
  if (data.starts_with("[DONE]")) return {.ends = true};
  thread_local prompt::JsonTree event;
  thread_local std::string padded;
  padded.assign(data).append(prompt::padding_bytes, '\0');
  constexpr auto wanted = prompt::keys("choices", "error", "type", "delta", "content_block");
  if (!event.parse({padded.data(), data.size()}, wanted)) return {.is_opaque = true};
  Piece piece{.is_error = !event["error"].empty()};
  if (api == prompt::Api::messages) {
    read_message_event(event, piece);
  } else {
    for (const prompt::Node& choice : event["choices"]) read_choice(api, choice, piece);
  }
  return piece;
}

}  // namespace warmroute::features
