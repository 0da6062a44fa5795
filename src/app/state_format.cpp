#include "app/state_format.hpp"

#include <endian.h>

#include <bit>
#include <cmath>
#include <cstring>

namespace warmroute::app {
namespace {

using core::SavedIndex;
using Word = std::uint64_t;

constexpr std::string_view format_name = "warmroute state ";
constexpr std::string_view first_line = "warmroute state 1\n";

// The layout, for writing and reading alike.
template <class Codec, class Pools>
void walk(Codec& codec, Pools& pools) {
  codec.size(pools);
  for (auto& pool : pools) {
    codec.size(pool.caches);
    for (auto& cache : pool.caches) {
      codec.fields(cache.replica_key, cache.learned_capacity_tokens, cache.bytes_per_token, cache.engine_started_at,
                   cache.reported_tokens);
    }
    codec.size(pool.runs);
    for (auto& run : pool.runs) {
      codec.fields(run.follows);
      codec.size(run.blocks);
      for (auto& block : run.blocks) codec.fields(block.hash, block.end_bytes);
      codec.size(run.copies);
      for (auto& copy : run.copies) codec.fields(copy.replica, copy.recency, copy.output_bytes);
    }
  }
}

struct Writer {
  std::string bytes;

  void size(const auto& list) { put(Word{list.size()}); }
  void fields(const auto&... values) { (put(values), ...); }

  void put(Word word) {
    word = htole64(word);
    bytes.append(reinterpret_cast<const char*>(&word), sizeof word);
  }
  void put(std::uint32_t number) { put(Word{number}); }
  void put(double number) { put(std::bit_cast<Word>(number)); }
  template <class T>
  void put(const std::optional<T>& value) {
    put(Word{value.has_value()});
    if (value) put(*value);
  }
};

struct Reader {
  std::string_view rest;
  bool sound = true;

  // Every item takes a word at least, which bounds what a wrong count can allocate.
  void size(auto& list) {
    const Word count = take();
    promised_words += count;
    sound = sound && count <= rest.size() / sizeof(Word) && promised_words <= all_words;
    list.resize(sound ? count : 0);
  }
  void fields(auto&... values) { (get(values), ...); }

  Word take() {
    Word word = 0;
    sound = sound && rest.size() >= sizeof word;
    if (!sound) return 0;
    std::memcpy(&word, rest.data(), sizeof word);
    rest.remove_prefix(sizeof word);
    return le64toh(word);
  }
  void get(Word& word) { word = take(); }
  void get(std::uint32_t& number) { number = static_cast<std::uint32_t>(take()); }
  void get(double& number) {
    number = std::bit_cast<double>(take());
    sound = sound && std::isfinite(number);
  }
  template <class T>
  void get(std::optional<T>& value) {
    if (take() != 0) get(value.emplace());
  }

  Word all_words = rest.size() / sizeof(Word);
  Word promised_words = 0;
};

}  // namespace

std::string encode_state(const std::vector<SavedIndex>& pools) {
  Writer content;
  walk(content, pools);
  Writer file{std::string(first_line)};
  file.put(hash_bytes(content.bytes));
  return file.bytes + content.bytes;
}

Result<std::vector<SavedIndex>> decode_state(std::string_view bytes) {
  if (!bytes.starts_with(format_name)) return Error{"it is not a state file"};
  if (!bytes.starts_with(first_line)) return Error{"it is of a version that this warmroute does not read"};
  Reader reader{bytes.substr(first_line.size())};
  const Word checksum = reader.take();
  if (checksum != hash_bytes(reader.rest)) return Error{"it is damaged, by its checksum"};
  std::vector<SavedIndex> pools;
  walk(reader, pools);
  if (!reader.sound || !reader.rest.empty()) return Error{"it is damaged"};
  return pools;
}

}  // namespace warmroute::app
