#include "watch/sharing/record_link.hpp"

#include <fmt/core.h>

#include <charconv>
#include <unordered_set>

#include "telemetry/log.hpp"

namespace warmroute::watch {
namespace {

using runtime::Records;

constexpr Duration record_interval = 200ms;
constexpr Duration flush_patience = 10s;
constexpr Duration comparing_interval = 24h;  // which also clears out what has expired
constexpr Duration news_lifetime = 30s;
constexpr std::size_t records_per_batch = 256;
constexpr std::size_t news_per_read = 128;

std::string field_of(const std::string& key) { return fmt::format("{:x}", hash_bytes(key)); }

}  // namespace

RecordLink::RecordLink(runtime::Runtime& runtime, Records& records)
    : runtime_(runtime),
      records_(records),
      settings_(runtime.snapshot()->settings->shared_state),
      store_(settings_, 0) {
  records_.set_open(Records::Place::redis, true);
  records_.set_in_touch(false);
  std::unique_lock lock(mutex_);
  flushes_asked_ = 1;
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  changed_.wait_for(lock, flush_patience, [this] { return flushes_done_ > 0; });
}

void RecordLink::flush() {
  std::unique_lock lock(mutex_);
  const std::uint64_t wanted = ++flushes_asked_;
  changed_.notify_all();
  changed_.wait_for(lock, flush_patience, [&] { return flushes_done_ >= wanted; });
}

RecordLink::~RecordLink() {
  thread_ = {};
  records_.set_open(Records::Place::redis, false);
  records_.set_in_touch(true);
  runtime_.set_warning("records_not_shared", "");
}

void RecordLink::run(const std::stop_token& stop) {
  for (bool is_last = false; !is_last;) {
    is_last = stop.stop_requested();
    std::unique_lock lock(mutex_);
    const std::uint64_t asked = flushes_asked_;
    lock.unlock();
    const auto result = exchange();
    if (!result) era_.clear();
    if (!result && is_last && runtime_.snapshot()->settings->state_file.empty()) {
      telemetry::log(
          telemetry::Level::warning,
          "Redis cannot be written ({}), so use and drains since it failed may be lost; a state_file would keep them",
          result.error().message);
    }
    records_.set_in_touch(static_cast<bool>(result));
    // An outage has its own warning, so this is for a Redis that answers, and refuses.
    const bool is_refused = !result && result.error().message.starts_with("it answers") &&
                            runtime_.sharing().value_or(runtime::SharingStatus()).connected;
    runtime_.set_warning("records_not_shared",
                         !is_refused ? ""
                                     : fmt::format("Redis does not keep tenants' use, drains and leases ({}); give it "
                                                   "memory, and its user the commands for hashes",
                                                   result.error().message));
    lock.lock();
    flushes_done_ = asked;
    changed_.notify_all();
    changed_.wait_for(lock, stop, record_interval, [this] { return flushes_done_ < flushes_asked_; });
  }
}

Result<> RecordLink::exchange() {
  if (auto ready = store_.refresh(); !ready) return ready;
  const std::string key = store_.prefix() + "era";
  const std::vector<Redis::Command> commands{{"SET", key, std::to_string(store_.redis_milliseconds()), "NX"},
                                             {"EXPIRE", key, Store::lasting_seconds},
                                             {"GET", key}};
  const auto replies = store_.send(commands);
  if (!replies) return replies.error();
  const Time now = Clock::now();
  const bool may_have_missed = std::exchange(era_, replies->back().text) != replies->back().text ||
                               seal_ != store_.seal() || now > exchanged_at_ + (news_lifetime / 2);
  if (may_have_missed || now > compared_at_ + comparing_interval) {
    if (auto compared = compare_all(); !compared) return compared;
  }
  exchanged_at_ = Clock::now();
  if (auto read = read_news(); !read) return read;
  return write_changes();
}

Result<> RecordLink::compare_all() {
  seal_ = store_.seal();
  compared_at_ = Clock::now();
  position_ = std::to_string(store_.redis_milliseconds() - 1000);
  const std::string hash = store_.prefix() + "records";
  std::unordered_set<std::string> stored;
  std::string cursor = "0";
  do {
    const Redis::Command scan{"HSCAN", hash, cursor, "COUNT", "1000"};
    const auto replies = store_.send({&scan, 1});
    if (!replies) return replies.error();
    cursor = replies->front()[0].text;
    const auto& items = replies->front()[1].items;
    Redis::Command clear{"HDEL", hash};
    for (std::size_t index = 0; index + 1 < items.size(); index += 2) {
      // "EXPIRES:SEALED", so that it can be cleared out without its secret.
      const std::string_view value = items[index + 1].text;
      std::uint64_t expires = 0;
      std::from_chars(value.begin(), value.end(), expires);
      if (std::cmp_less(expires, store_.redis_milliseconds())) clear.push_back(items[index].text);
      for (auto& key : take_in(value.substr(value.find(':') + 1))) stored.insert(std::move(key));
    }
    if (clear.size() == 2) continue;
    if (const auto cleared = store_.send({&clear, 1}); !cleared) return cleared.error();
  } while (cursor != "0" && !cursor.empty());
  records_.for_each("", [&](const Records::Held& held) {
    if (!stored.contains(held.record.key)) records_.mark_unsent(Records::Place::redis, held.record.key);
  });
  return {};
}

Result<> RecordLink::read_news() {
  for (std::size_t count = news_per_read; count == news_per_read;) {
    const Redis::Command read{"XREAD",  "COUNT", std::to_string(news_per_read), "STREAMS", store_.prefix() + "news",
                              position_};
    const auto replies = store_.send({&read, 1});
    if (!replies) return replies.error();
    const auto& entries = replies->front()[0][1].items;
    for (const Redis::Reply& entry : entries) {
      take_in(entry[1][1].text);
      position_ = entry[0].text;
    }
    count = entries.size();
  }
  return {};
}

std::vector<std::string> RecordLink::take_in(std::string_view sealed) {
  std::vector<std::string> keys;
  const std::string text = seal_.open(sealed).value_or("");
  for (std::string_view rest = text; !rest.empty();) {
    const auto line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const auto record = runtime::record_in(line);
    if (!record) continue;
    if (records_.merge(*record, Records::Place::redis)) {
      keys.push_back(record->key);
    } else {
      records_.mark_unsent(Records::Place::redis, record->key);  // the older one may have overwritten it in the hash
    }
  }
  return keys;
}

// What a failure loses here, the comparison after it finds again.
Result<> RecordLink::write_changes() {
  const std::string hash = store_.prefix() + "records";
  const std::string news = store_.prefix() + "news";
  for (std::size_t count = records_per_batch; count == records_per_batch;) {
    const auto changes = records_.take_unsent(Records::Place::redis, records_per_batch);
    if (changes.empty()) break;
    count = changes.size();
    Redis::Command set{"HSET", hash};
    std::string lines;
    for (const runtime::Record& record : changes) {
      const std::string line = runtime::line_of(record);
      set.push_back(field_of(record.key));
      set.push_back(fmt::format("{}:{}", record.expires, seal_.close(line).value_or("")));
      lines += line;
    }
    const auto sealed = seal_.close(lines);
    if (!sealed) return Error{"OpenSSL cannot encrypt with AES-256-GCM"};
    const std::string oldest = std::to_string(store_.redis_milliseconds() - (news_lifetime / 1ms));
    const std::vector<Redis::Command> commands{std::move(set),
                                               {"XADD", news, "MINID", oldest, "*", "records", *sealed},
                                               {"EXPIRE", hash, Store::lasting_seconds},
                                               {"EXPIRE", news, std::to_string(news_lifetime / 1s)}};
    if (const auto replies = store_.send(commands); !replies) return replies.error();
  }
  return {};
}

}  // namespace warmroute::watch
