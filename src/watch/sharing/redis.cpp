#include "watch/sharing/redis.hpp"

#ifdef WARMROUTE_REDIS
#include <hiredis/hiredis.h>
#endif

namespace warmroute::watch {

const Redis::Reply& Redis::Reply::operator[](std::size_t index) const {
  static const Reply none;
  return index < items.size() ? items[index] : none;
}

#ifdef WARMROUTE_REDIS

namespace {

constexpr timeval redis_patience{.tv_sec = 2, .tv_usec = 0};
constexpr int reply_depth_max = 8;

Redis::Reply copy_of(const redisReply& reply, int depth) {  // NOLINT(misc-no-recursion): its depth is bounded
  Redis::Reply copy;
  if (reply.str != nullptr) copy.text.assign(reply.str, reply.len);
  if (reply.type == REDIS_REPLY_INTEGER) copy.text = std::to_string(reply.integer);
  if (reply.type != REDIS_REPLY_ARRAY || depth == reply_depth_max) return copy;
  for (const redisReply* item : std::span(reply.element, reply.elements))
    copy.items.push_back(copy_of(*item, depth + 1));
  return copy;
}

Error failure_of(const redisContext& context) {
  const std::string cause = static_cast<const char*>(context.errstr);
  return Error{cause == "Resource temporarily unavailable" ? "it has not answered for 2 s" : cause};
}

}  // namespace

Result<Redis> Redis::connect(const HostPort& address) {
  Context context(redisConnectWithTimeout(address.host.c_str(), address.port, redis_patience), redisFree);
  if (!context) return Error{"out of memory"};
  if (context->err != 0 || redisSetTimeout(context.get(), redis_patience) != REDIS_OK) return failure_of(*context);
  return Redis(std::move(context));
}

Result<std::vector<Redis::Reply>> Redis::send(std::span<const Command> commands) {
  for (const Command& command : commands) {
    std::vector<const char*> words;
    std::vector<std::size_t> sizes;
    for (const std::string& word : command) {
      words.push_back(word.data());
      sizes.push_back(word.size());
    }
    if (redisAppendCommandArgv(context_.get(), static_cast<int>(words.size()), words.data(), sizes.data()) !=
        REDIS_OK) {
      return failure_of(*context_);
    }
  }
  std::vector<Reply> replies;
  for (const Command& command : commands) {
    void* answer = nullptr;
    if (redisGetReply(context_.get(), &answer) != REDIS_OK) return failure_of(*context_);
    const std::unique_ptr<redisReply, void (*)(void*)> reply(static_cast<redisReply*>(answer), freeReplyObject);
    replies.push_back(copy_of(*reply, 0));
    if (reply->type != REDIS_REPLY_ERROR) continue;
    // A server that does not know a command repeats its arguments, which may be a password or a key.
    const std::string& text = replies.back().text;
    return Error{"it answers " + command.front() +
                 " with: " + text.substr(0, std::min<std::size_t>(text.find(", with args"), 200))};
  }
  return replies;
}

#else

Result<Redis> Redis::connect(const HostPort& /*address*/) { return Error{"this warmroute was built without Redis"}; }

Result<std::vector<Redis::Reply>> Redis::send(std::span<const Command> /*commands*/) { return Error{"not connected"}; }

#endif

}  // namespace warmroute::watch
