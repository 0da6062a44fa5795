#include "prompt/raw_prompts.hpp"

#include <algorithm>
#include <charconv>

namespace warmroute::prompt {
namespace {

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

std::uint64_t size_bytes_of(const Node& prompt) {
  return prompt.kind == Kind::raw ? token_ids_bytes(prompt) : prompt.text.size();
}

}  // namespace

bool add_token_ids(std::string_view json, BlockBuilder& out) {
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

const Node& first_prompt(const Node& prompts) {
  return prompts.kind == Kind::array && !prompts.empty() ? *prompts.begin() : prompts;
}

bool add_prompts(const Node& prompts, BlockBuilder& out) {
  const Node& first = first_prompt(prompts);
  for (const Node& prompt : prompts) {
    if (&prompt != &first) out.add_unhashed(size_bytes_of(prompt));
  }
  if (first.kind == Kind::raw) {
    out.set_token_ids();
    return add_token_ids(first.text, out);
  }
  if (first.kind != Kind::string) return false;
  out.add_text(first.text);
  return true;
}

void add_head(const Node& prompts, Head& out) {
  const Node& first = first_prompt(prompts);
  if (first.kind == Kind::string) out.add_text(first.text);
  if (first.kind == Kind::raw) for_each_token_id(first.text, [&out](std::uint32_t id) { out.add_token_id(id); });
}

}  // namespace warmroute::prompt
