#include "runtime/model_names.hpp"

#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace warmroute::runtime {
namespace {

using Lists = std::span<const std::vector<wire::ModelEntry>>;

// Names that some replica gives to one model. Only a list can say so: equal paths on two replicas may hold anything.
class NameGroups {
 public:
  explicit NameGroups(Lists lists) {
    for (const auto& list : lists) {
      for (const wire::ModelEntry& model : list) first_names_.insert(model.first_name());
    }
    for (const auto& list : lists) {
      for (const wire::ModelEntry& model : list) {
        unite(model.id, model.first_name());
        for (const std::string& alias : model.aliases) unite(alias, model.id);
      }
    }
    for (const auto& list : lists) find_contradictions(list);
    find_unrelated(lists);
  }

  // The least of the group's names that a list has first.
  [[nodiscard]] std::string_view cache_name(std::string_view name) {
    const std::string_view leader = leader_of(name);
    return contradicted_.contains(leader) ? name : leader;
  }

 private:
  std::string_view leader_of(std::string_view name) {
    const auto own = leaders_.find(name);
    if (own == leaders_.end()) return name;
    for (auto next = leaders_.find(own->second); next != leaders_.end(); next = leaders_.find(own->second)) {
      own->second = next->second;
    }
    return own->second;
  }

  void unite(std::string_view one, std::string_view other) {
    one = leader_of(one);
    other = leader_of(other);
    const auto rank = [this](std::string_view name) { return std::pair(!first_names_.contains(name), name); };
    if (rank(one) < rank(other)) std::swap(one, other);
    if (one != other) leaders_.emplace(one, other);
  }

  // A replica that has two of a group's names for two models.
  void find_contradictions(const std::vector<wire::ModelEntry>& list) {
    std::unordered_set<std::string_view> seen;
    for (const wire::ModelEntry& model : list) {
      const std::string_view leader = leader_of(model.id);
      if (model.same_as.empty() && !seen.insert(leader).second) contradicted_.insert(leader);
    }
  }

  // Two models may share a further name, such as "default". So some one list must have all of a group's first names.
  void find_unrelated(Lists lists) {
    std::unordered_map<std::string_view, std::size_t> unvouched;  // first names, by leader
    for (const std::string_view name : first_names_) ++unvouched[leader_of(name)];
    for (const auto& list : lists) {
      std::unordered_map<std::string_view, std::unordered_set<std::string_view>> listed;
      for (const wire::ModelEntry& model : list) {
        auto& names = listed[leader_of(model.id)];
        if (first_names_.contains(model.id)) names.insert(model.id);
        for (const std::string& alias : model.aliases) {
          if (first_names_.contains(alias)) names.insert(alias);
        }
      }
      for (const auto& [leader, names] : listed) {
        const auto group = unvouched.find(leader);
        if (group != unvouched.end() && group->second == names.size()) unvouched.erase(group);
      }
    }
    for (const auto& group : unvouched) contradicted_.insert(group.first);
  }

  std::unordered_set<std::string_view> first_names_;
  std::unordered_map<std::string_view, std::string_view> leaders_;  // leaders have no entry
  std::unordered_set<std::string_view> contradicted_;
};

// Unknown if replicas disagree.
class AgreedOrder {
 public:
  void add(const TemplateOrder& order) {
    if (order == TemplateOrder()) return;
    agreed_ = agreed_ && (order_ == TemplateOrder() || order_ == order);
    order_ = order;
  }

  [[nodiscard]] TemplateOrder order() const { return agreed_ ? order_ : TemplateOrder(); }

 private:
  TemplateOrder order_;
  bool agreed_ = true;
};

}  // namespace

prompt::Models traits_of(Lists lists) {
  NameGroups groups(lists);
  std::unordered_map<std::string_view, AgreedOrder> orders;  // by cache name
  std::unordered_set<std::string_view> defaults;
  for (const auto& list : lists) {
    for (const wire::ModelEntry& model : list) orders[groups.cache_name(model.id)].add(model.order);
    if (!list.empty()) defaults.insert(groups.cache_name(list.front().id));
  }
  prompt::Models models;
  const auto add = [&](const std::string& name, std::string_view cache_name) {
    models.named.try_emplace(name, prompt::ModelTraits{std::string(cache_name), orders[cache_name].order()});
  };
  for (const auto& list : lists) {
    for (const wire::ModelEntry& model : list) {
      add(model.id, groups.cache_name(model.id));
      for (const std::string& alias : model.aliases) add(alias, groups.cache_name(alias));
    }
  }
  if (defaults.size() != 1) return models;
  add("", *defaults.begin());
  // An unlisted name may be an adapter's, with this template and a cache of its own.
  models.unlisted.order = models[""].order;
  return models;
}

}  // namespace warmroute::runtime
