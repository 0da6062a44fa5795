#include "apis/stored.hpp"

#include <fmt/core.h>

#include <algorithm>
#include "wire/json_view.hpp"

namespace warmroute::apis {
namespace {

// Notes who has made something, before the client can learn its id.
class OwnerNoter final : public ReplyEditor {
 public:
  OwnerNoter(const Call& call, const Call::Context& context, runtime::Owner maker, Hash continues,
             std::span<const std::string_view> more_id_keys)
      : call_(call), context_(context), maker_(maker), continues_(continues), more_id_keys_(more_id_keys) {}

  std::string_view pass(std::string_view piece, const wire::ReplyReader& seen) override {
    constexpr std::size_t described_bytes_max = std::size_t{64} << 10U;
    if (!more_id_keys_.empty() && body_.size() + piece.size() <= described_bytes_max) {
      const wire::JsonObject object(body_.append(piece));
      for (const std::string_view key : more_id_keys_) {
        if (const auto id = object[key].text()) note(hash_bytes(*id));
      }
    }
    if (seen.id() == 0 || std::exchange(is_noted_, true)) return piece;
    note(seen.id());
    if (continues_ != 0) note(continues_);
    return piece;
  }

 private:
  void note(Hash id) const {
    context_.runtime.owners().note(id, maker_, context_.snapshot.settings->limits.stored_responses_max);
    if (call_.on_stored) call_.on_stored(id);
  }

  const Call& call_;
  const Call::Context& context_;
  runtime::Owner maker_;
  Hash continues_;
  std::span<const std::string_view> more_id_keys_;
  std::string body_;
  bool is_noted_ = false;
};

}  // namespace

std::optional<PoolChoice> StoredCall::pin(Fingerprint& prompt, Pools except) {
  // An id that we do not know may be in a store that the replicas share. If not, the replica says so.
  const auto holder = named_ == 0 ? std::nullopt : context_.runtime.owners().find(named_);
  has_holder_ = holder && (tenant() == 0 || holder->tenant == tenant());
  if (tenant() != 0 && named_ != 0 && !has_holder_) {
    return wire::Problem{
        404, "stored_response_not_found",
        fmt::format("This gateway knows no {} of this tenant by that id. {}.", words_.thing, words_.remedy)};
  }
  if (!holder) return std::nullopt;
  const auto& pools = context_.snapshot.directory.pools();
  const auto pool = std::ranges::find(pools, holder->pool, [](const auto& each) { return hash_bytes(each->name); });
  if (pool == pools.end() || !except.empty() || !(*pool)->members.has_key(holder->replica))
    return lost(410, "has been removed");
  if (!holder_serves(**pool, holder->replica, prompt.model)) {
    return wire::Problem{400, "stored_response_of_other_model",
                         fmt::format("The replica that holds this {} does not serve that model, and no other has it. "
                                     "Name its own model. Otherwise: {}.",
                                     words_.thing, words_.remedy)};
  }
  prompt.pinned_to = holder->replica;
  prompt.blocks.clear();  // the engine puts the stored turns before the input
  return pool->get();
}

std::unique_ptr<ReplyEditor> StoredCall::edit_reply(const net::Head& reply, const pool::Lease* lease) {
  if (reply.status >= 300 || lease == nullptr) return nullptr;
  const runtime::Owner maker{
      .pool = hash_bytes(lease->pool().name), .replica = lease->backend()->key(), .tenant = tenant()};
  return std::make_unique<OwnerNoter>(*this, context_, maker, named_, more_id_keys_);
}

wire::Problem StoredCall::explain(wire::Problem problem) const {
  return has_holder_ && problem.code == "no_replica" ? lost(503, "cannot be reached") : problem;
}

wire::Problem StoredCall::lost(unsigned status, std::string_view cause) const {
  return {
      status, "stored_response_unavailable",
      fmt::format("The replica that holds this {} {}, and no other has it. {}.", words_.thing, cause, words_.remedy)};
}

bool StoredCall::holder_serves(const pool::Pool& pool, Hash replica, std::string_view model) const {
  const runtime::Directory& directory = context_.snapshot.directory;
  if (model.empty() || !directory.lists_any(pool)) return true;
  if (!directory.lists(pool, model)) return directory.can_only_mean(pool, model);
  return std::ranges::any_of(directory.replicas_of(pool), [&](const runtime::ListedReplica& each) {
    return each.key == replica && each.lists(model);
  });
}

}  // namespace warmroute::apis
