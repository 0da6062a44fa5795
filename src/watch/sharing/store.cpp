#include "watch/sharing/store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace warmroute::watch {
namespace {

constexpr Duration store_refresh_interval = 1s;
constexpr std::int64_t presence_milliseconds = 5000;
constexpr const char* key_lifetime_seconds = "86400";  // after the last gateway has gone
constexpr const char* read_wait_milliseconds = "200";
constexpr std::string_view leaving_mark = "leaving";

// Of the digits that `text` begins with; 0 if there are none.
std::uint64_t leading_number(std::string_view text, int base = 10) {
  std::uint64_t number = 0;
  std::from_chars(text.begin(), text.end(), number, base);
  return number;
}

// Members are WHEN:ID, so that their names sort by age.
Store::Members members_in(const Redis::Reply& reply) {
  std::vector<std::string_view> names;
  names.reserve(reply.items.size());
  for (const auto& item : reply.items) names.emplace_back(item.text);
  std::ranges::sort(names);
  Store::Members members;
  for (const std::string_view name : names) {
    (name.starts_with(leaving_mark) ? members.leaving : members.serving)
        .push_back(leading_number(name.substr(name.find(':') + 1), 16));
  }
  return members;
}

}  // namespace

Store::Store(config::SharedState settings, core::GatewayId self)
    : settings_(std::move(settings)),
      self_(fmt::format("{:x}", self)),
      finder_(settings_),
      secret_(settings_.secret.empty() ? Seal::random_secret() : settings_.secret),
      seal_(secret_) {}

Result<> Store::connect() {
  auto redis = finder_.connect();
  if (!redis) return redis.error();
  redis_.emplace(std::move(*redis));
  prefix_ = finder_.prefix();
  return std::exchange(full_, false) ? make_room() : Result<>();
}

// A full Redis refuses to append, and appending is what otherwise trims the stream.
Result<> Store::make_room() {
  const Redis::Command count{"XLEN", key_of(Topic::placements)};
  auto replies = send({&count, 1});
  if (!replies) return replies.error();
  const Redis::Command trim{"XTRIM", count[1], "MAXLEN", std::to_string(leading_number(replies->front().text) / 2)};
  replies = send({&trim, 1});
  return replies ? Result<>() : replies.error();
}

Result<> Store::refresh() {
  if (redis_ && Clock::now() < refreshed_at_ + store_refresh_interval) return {};
  if (auto connected = redis_ ? Result<>() : connect(); !connected) return connected;
  std::vector<Redis::Command> commands{{"TIME"}};
  if (settings_.secret.empty()) {
    // Offering the key that we have keeps it through a restart of Redis.
    const std::string key = prefix_ + "key";
    commands.insert(commands.end(), {{"SET", key, secret_, "NX"}, {"EXPIRE", key, lasting_seconds}, {"GET", key}});
  }
  const Time asked_at = Clock::now();
  const auto replies = send(commands);
  if (!replies) return replies.error();
  refreshed_at_ = Clock::now();
  const Redis::Reply& clock = replies->front();
  const auto part = [&](std::size_t index) { return static_cast<std::uint32_t>(leading_number(clock[index].text)); };
  epoch_ = asked_at - std::chrono::seconds(part(0)) - std::chrono::microseconds(part(1));
  if (settings_.secret.empty() && !replies->back().text.empty()) seal_ = Seal(secret_ = replies->back().text);
  return {};
}

Result<Store::Members> Store::check_in(Presence presence) {
  const std::int64_t now = redis_milliseconds();
  if (joined_at_.empty()) joined_at_ = fmt::format("{:015}", now);
  const std::string key = prefix_ + "gateways";
  const std::string serving = joined_at_ + ":" + self_;
  const std::string leaving = fmt::format("{}:{}", leaving_mark, self_);
  std::vector<Redis::Command> commands;
  if (presence != Presence::gone)
    commands.push_back({"ZADD", key, std::to_string(now), presence == Presence::serving ? serving : leaving});
  if (presence != Presence::serving) commands.push_back({"ZREM", key, serving});
  if (presence == Presence::gone) commands.push_back({"ZREM", key, leaving});
  for (const auto& each : {key, key_of(Topic::placements), key_of(Topic::owners)})
    commands.push_back({"EXPIRE", each, key_lifetime_seconds});
  commands.push_back({"ZREMRANGEBYSCORE", key, "-inf", std::to_string(now - presence_milliseconds)});
  commands.push_back({"ZRANGE", key, "0", "-1"});
  const auto replies = send(commands);
  if (!replies) return replies.error();
  return members_in(replies->back());
}

Result<> Store::append(const std::vector<Batch>& batches, const Positions& oldest_kept) {
  std::vector<Redis::Command> commands;
  for (const Batch& batch : batches) {
    auto sealed = seal_.close(batch.bytes);
    if (!sealed) return Error{"OpenSSL cannot encrypt with AES-256-GCM"};
    const std::string& oldest = oldest_kept.at(static_cast<std::size_t>(batch.topic));
    commands.push_back({"XADD", key_of(batch.topic), "MINID", "~", oldest, "*", self_, std::move(*sealed)});
  }
  const auto replies = send(commands);
  return replies ? Result<>() : replies.error();
}

Result<std::vector<Store::Entry>> Store::read(Positions& positions, bool wait) {
  // After a fail-over, ids may come from a clock that is behind.
  for (std::string& position : positions) {
    const std::int64_t now = redis_milliseconds();
    if (std::cmp_greater(leading_number(position), now + presence_milliseconds)) position = std::to_string(now);
  }
  Redis::Command command{"XREAD", "COUNT", std::to_string(entries_per_read_max)};
  if (wait) command.insert(command.end(), {"BLOCK", read_wait_milliseconds});
  command.insert(command.end(),
                 {"STREAMS", key_of(Topic::placements), key_of(Topic::owners), positions[0], positions[1]});
  const auto replies = send({&command, 1});
  if (!replies) return replies.error();

  std::vector<Entry> entries;
  for (const Redis::Reply& stream : replies->front().items) {
    const Topic topic = stream[0].text == key_of(Topic::owners) ? Topic::owners : Topic::placements;
    for (const Redis::Reply& item : stream[1].items) {
      const std::string& sealed = item[1][1].text;
      const bool own = item[1][0].text == self_;
      entries.push_back({.topic = topic,
                         .id = item[0].text,
                         .stored_bytes = sealed.size(),
                         .own = own,
                         .bytes = own ? std::nullopt : seal_.open(sealed)});
      positions.at(static_cast<std::size_t>(topic)) = item[0].text;
    }
  }
  return entries;
}

Result<std::vector<Redis::Reply>> Store::send(std::span<const Redis::Command> commands) {
  if (!redis_) return Error{"not connected"};
  auto replies = redis_->send(commands);
  if (replies) return replies;
  redis_.reset();
  full_ = full_ || replies.error().message.find("with: OOM") != std::string::npos;
  return replies;
}

std::string Store::key_of(Topic topic) const { return prefix_ + (topic == Topic::owners ? "owners" : "placements"); }

}  // namespace warmroute::watch
