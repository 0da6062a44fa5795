#include <algorithm>
#include <array>
#include <vector>

#include "prompt/billing_block.hpp"
#include "prompt/reader.hpp"
#include "prompt/usage_option.hpp"
#include "target.hpp"
#include "warming/request_text.hpp"

using namespace warmroute;

namespace {

// Exactly as much padding as is promised, so that AddressSanitizer sees a read beyond it.
std::vector<char> padded(std::string_view body, char filler) {
  std::vector<char> bytes(body.size() + prompt::padding_bytes, filler);
  std::ranges::copy(body, bytes.begin());
  return bytes;
}

}  // namespace

void fuzz(std::string_view input) {
  static prompt::Reader reader;
  const auto quotes = padded(input, '"');
  const auto backslashes = padded(input, '\\');
  const std::string_view body(quotes.data(), input.size());
  const std::size_t draw = input.size();
  prompt::Models models;
  models.unlisted.order = {.tools = static_cast<TemplateOrder::Tools>(draw % 5),
                           .system_in_last_user = draw % 3 == 0,
                           .heeds_tool_choice = draw % 2 == 0};
  using enum prompt::Api;
  const std::array native{generate, token_generate, llama_completion, ollama_chat, ollama_generate};
  for (const auto api : {chat, messages, responses, reader.guess_api(body), native.at(draw / 5 % native.size())}) {
    const Fingerprint fingerprint = reader.read(api, body, {}, models);
    std::uint32_t end_bytes = 0;
    for (const Block& block : fingerprint.blocks) {
      require(block.end_bytes > end_bytes && block.end_bytes <= fingerprint.size_bytes);
      end_bytes = block.end_bytes;
    }
    require(reader.read(api, {backslashes.data(), input.size()}, {}, models).blocks == fingerprint.blocks);
    reader.head_hash(api, body, 7);
    if (fingerprint.blocks.empty() || !warming::can_warm(api)) continue;
    const Block end = fingerprint.blocks[fingerprint.blocks.size() / 2];
    const auto found = warming::found_request(api, input, end, models);
    require(!found || found->prefix.back() == end);
  }
  const auto declared = warming::declared_request(input);
  require(!declared || !(*declared)->prefix.empty());

  for (const auto& splice : {prompt::splice_to_remove_billing_block(body), prompt::splice_to_set(body, "model", "1")}) {
    require(!splice || splice->offset + splice->replaced_bytes <= body.size());
  }
  if (const auto splice = prompt::splice_to_ask_for_usage(body)) {
    const std::string edited = std::string(input).replace(splice->offset, splice->replaced_bytes, splice->text);
    const auto edited_bytes = padded(edited, ' ');
    const std::string_view edited_body(edited_bytes.data(), edited.size());
    require(!prompt::splice_to_ask_for_usage(edited_body));
    require(reader.read(prompt::Api::chat, edited_body).blocks == reader.read(prompt::Api::chat, body).blocks);
  }
}
