#include "features/model_lists/model_lists.hpp"

#include <algorithm>

#include "apis/credentials.hpp"

namespace warmroute::features {
namespace {

constexpr Duration private_listing_timeout = 3s;
constexpr Duration private_list_lifetime = 10s;
constexpr std::size_t former_names_max = 4096;

Task<Result<net::Origin::Reply, net::Fault>> ask_as_client(const pool::Backend& backend, const net::Head& head) {
  std::string fields;
  for (const std::string_view name : {"authorization", "x-api-key"}) {
    if (const auto value = head.fields.find(name)) net::append_field(fields, name, *value);
  }
  net::Origin origin(backend.url, {}, backend.tls);
  const net::Origin::Fetch call{
      .target = "/v1/models", .fields = fields, .deadline = Clock::now() + private_listing_timeout};
  co_return co_await origin.fetch(call);
}

void note_private_list(const pool::Backend& backend, const net::Origin::Reply& reply) {
  auto list = std::make_shared<pool::PrivateList>();
  list->good_until = Clock::now() + private_list_lifetime;
  if (const auto earlier = backend.private_list.get()) {
    list->former_names = earlier->former_names;
    if (list->former_names.size() < former_names_max)
      list->former_names.insert(earlier->names.begin(), earlier->names.end());
  }
  if (const auto models = wire::parse_model_list(reply.body); models && reply.status == 200) {
    for (const wire::ModelEntry& model : *models) {
      list->names.insert(hash_bytes(model.id));
      for (const std::string& alias : model.aliases) list->names.insert(hash_bytes(alias));
    }
    if (std::ranges::count(*models, std::string(), &wire::ModelEntry::same_as) == 1)
      list->sole_model = hash_bytes(models->front().id);
  }
  backend.private_list.set(std::move(list));
}

}  // namespace

std::unique_ptr<ListSearch> ListSearch::begin(Request& request, const pool::Pool& pool) {
  if (!pool.has_hidden_lists || request.prompt.model.empty() || request.prompt.pinned_to != 0) return nullptr;
  const net::Head& head = request.client.request();
  // The engines refuse a request that brings them no key.
  if (!apis::has_credentials(head) || apis::withholds_credentials(head, request.settings())) return nullptr;
  const config::Pool* settings = request.snapshot->settings_of(pool);
  if (settings != nullptr && !settings->api_key.empty()) return nullptr;
  const runtime::Directory& directory = request.snapshot->directory;
  if (directory.lists_any(pool) || directory.replicas_of(pool).size() < 2) return nullptr;
  return std::make_unique<ListSearch>(request, pool);
}

ListSearch::ListSearch(Request& request, const pool::Pool& pool)
    : request_(request), pool_(&pool), name_(hash_bytes(request.prompt.model)), given_subset_(request.prompt.subset) {}

// Every replica lists the same single model, or none has a list at all.
bool ListSearch::can_only_mean_one_model(Time now) const {
  std::optional<Hash> sole;
  for (const auto& backend : pool_->members.backends()) {
    const auto list = backend->private_list.get();
    if (!list || !list->holds(now) || list->former_names.contains(name_)) return false;
    if (list->former_names.size() >= former_names_max || (list->sole_model == 0 && !list->names.empty())) return false;
    if (sole.value_or(list->sole_model) != list->sole_model) return false;
    sole = list->sole_model;
  }
  return true;
}

bool ListSearch::takes_request(const pool::Backend& backend, Time now) const {
  const auto list = backend.private_list.get();
  return list && now < list->good_until && (list->names.contains(name_) || can_only_mean_one_model(now));
}

bool ListSearch::confine() {
  const Time now = Clock::now();
  request_.prompt.subset = given_subset_;
  if (can_only_mean_one_model(now)) return true;
  std::vector<Hash> keys;
  for (const auto& backend : pool_->members.backends()) {
    const auto list = backend->private_list.get();
    const Hash key = backend->key();
    if (list && list->holds(now) ? list->names.contains(name_) : std::ranges::count(asked_, key) == 0)
      keys.push_back(key);
  }
  // Only a good key may learn that a model is missing, so any replica is asked first.
  has_candidates_ = request_.prompt.confine_to(std::move(keys)) || asked_.empty();
  return has_candidates_;
}

Task<ListSearch::Verdict> ListSearch::check() {
  const auto backend = request_.lease().backend();
  if (takes_request(*backend, Clock::now())) co_return Verdict::send;
  ++steps_;
  if (std::ranges::count(asked_, backend->key()) > 0) co_return Verdict::look_elsewhere;
  asked_.push_back(backend->key());
  const auto reply = co_await ask_as_client(*backend, request_.client.request());
  // The request will be refused likewise, so the client gets the engine's own words and failover its evidence.
  const bool is_refused = reply ? reply->status == 401 || reply->status == 403 : reply.error() == net::Fault::refused;
  if (is_refused) co_return Verdict::send;
  if (!reply || reply->status >= 500 || reply->status == 429) {
    has_gaps_ = true;
    const auto last = backend->private_list.get();
    co_return last && last->names.contains(name_) ? Verdict::send : Verdict::look_elsewhere;
  }
  has_seen_list_ = true;
  note_private_list(*backend, *reply);
  co_return takes_request(*backend, Clock::now()) ? Verdict::send : Verdict::look_elsewhere;
}

wire::Problem ListSearch::failure() const {
  if (has_seen_list_ && !has_gaps_ && !has_candidates_)
    return {404, "model_not_found", "No replica serves that model. Use a name that the engines list."};
  return {503, "no_replica", "No replica is known to serve this request yet. Try again shortly."};
}

}  // namespace warmroute::features
