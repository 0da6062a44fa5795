// OpenAI's completions: a text, a list of token ids, or a batch of either. TGI and LMI call it "inputs".

#include <algorithm>
#include <charconv>

#include "prompt/format.hpp"
#include "prompt/json_hashing.hpp"
#include "prompt/message.hpp"

namespace warmroute::prompt {
namespace {

constexpr auto completions_keys = join(keys("prompt"), common_keys, choice_keys);
constexpr auto inputs_keys = join(keys("inputs", "parameters", "adapters"), common_keys);

// So an id's own bytes can stand in for its text.
static_assert(sizeof(std::uint32_t) == nominal_bytes_per_token);
constexpr std::size_t ids_per_block = BlockBuilder::block_bytes_min / nominal_bytes_per_token;

// False if the JSON is anything but an array of ids.
template <class Visit>
bool for_each_token_id(std::string_view json, Visit visit) {
  if (!json.starts_with('[') || !json.ends_with(']')) return false;
  const char* const end = json.data() + json.size();
  const auto skip_spaces = [](const char* at) {
    while (static_cast<unsigned char>(*at) <= ' ') ++at;  // the closing bracket stops it
    return at;
  };
  const char* at = json.data();
  do {
    std::uint32_t id = 0;
    const auto [after, error] = std::from_chars(skip_spaces(at + 1), end, id);
    if (error != std::errc{}) return false;
    visit(id);
    at = skip_spaces(after);
  } while (*at == ',');
  return at + 1 == end;
}

bool add_token_ids(std::string_view json, BlockBuilder& out) {
  out.set_token_ids();
  out.mark(hash_bytes("token ids"));
  std::array<std::uint32_t, ids_per_block> ids{};
  std::size_t count = 0;
  const auto flush = [&] {
    out.add_text({reinterpret_cast<const char*>(ids.data()), count * sizeof(std::uint32_t)});
    count = 0;
  };
  const bool ok = for_each_token_id(json, [&](std::uint32_t id) {
    ids.at(count++) = id;
    if (count == ids.size()) flush();
  });
  flush();
  return ok;
}

std::uint64_t size_bytes_of(const Node& prompt) {
  return prompt.kind == Kind::raw ? token_ids_bytes(prompt) : prompt.text.size();
}

const Node& first_prompt(const Node& prompts) {
  return prompts.kind == Kind::array && !prompts.empty() ? *prompts.begin() : prompts;
}

bool add_prompts(const Node& prompts, BlockBuilder& out) {
  const Node& first = first_prompt(prompts);
  for (const Node& prompt : prompts) {
    if (&prompt != &first) out.add_unhashed(size_bytes_of(prompt));
  }
  if (first.kind == Kind::raw) return add_token_ids(first.text, out);
  if (first.kind != Kind::string) return false;
  out.add_text(first.text);
  return true;
}

void add_head(const Node& prompts, Head& out) {
  const Node& first = first_prompt(prompts);
  if (first.kind == Kind::string) out.add_text(first.text);
  if (first.kind == Kind::raw) for_each_token_id(first.text, [&out](std::uint32_t id) { out.add_token_id(id); });
}

void add_turn(const Node& turn, BlockBuilder& out) {
  if (turn["content"].empty()) return out.mark(digest(turn), text_bytes(turn));
  begin_message(turn["role"].text, out);
  add_parts(turn["content"], out);
}

// Containers also take a dialog, a batch of dialogs, or an object of their own.
bool read_inputs(const JsonTree& body, BlockBuilder& out) {
  add_options(body, keys("adapters"), out);
  if (const Node& adapter = body["parameters"]["adapter_id"]; !adapter.empty()) out.mark(digest(adapter));
  const Node& inputs = body["inputs"];
  const Node& first = first_prompt(inputs);
  if (inputs.kind == Kind::object) {
    add_turn(inputs, out);
    return true;
  }
  if (first.kind == Kind::object) return add_messages(inputs, out, add_turn);
  if (first.kind != Kind::array) return add_prompts(inputs, out);
  out.add_unhashed(text_bytes(inputs) - text_bytes(first));
  return add_messages(first, out, add_turn);
}

}  // namespace

constinit const Format completions_format{
    completions_keys, [](const JsonTree& body, BlockBuilder& out) { return add_prompts(body["prompt"], out); },
    [](const JsonTree& body, Head& out) { add_head(body["prompt"], out); }};

constinit const Format inputs_format{inputs_keys, read_inputs,
                                     [](const JsonTree& body, Head& out) { add_head(body["inputs"], out); }};

}  // namespace warmroute::prompt
