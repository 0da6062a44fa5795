#include "config/router_declaration.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "config/cascade.hpp"
#include "config/types.hpp"
#include "config/variables.hpp"

namespace warmroute::config {
namespace {

constexpr std::size_t task_text_bytes_max = 1000;
constexpr std::size_t routed_model_bytes_max = 256;
constexpr std::size_t router_texts_max = 2000;
constexpr std::size_t listed_models_max = 16;

Type<std::string> text_that(bool (*is_valid)(const std::string&), std::string expected, std::string value_name,
                            bool is_prose) {
  Shape shape{.expected = std::move(expected), .value_name = std::move(value_name)};
  auto read = [shape, is_valid, is_prose](const Node& node, std::string& value, const Reading& reading) {
    // Free text may well quote code, so its ${...} stays.
    if (is_prose && !expect(node, Node::Kind::scalar, shape, reading)) return;
    const auto text = is_prose ? node.text : filled_in(node, shape, reading, is_valid);
    if (!text) return;
    if (is_valid(*text)) {
      value = *text;
    } else {
      reject(node, shape, reading);
    }
  };
  return {.shape = std::move(shape), .read = std::move(read)};
}

Type<std::string> task_text() {
  const auto is_valid = [](const std::string& text) {
    return text.find_first_not_of(" \t\r\n") != std::string::npos && text.size() <= task_text_bytes_max;
  };
  return text_that(is_valid, fmt::format("text of up to {} bytes", task_text_bytes_max), "TEXT", /*is_prose=*/true);
}

// It goes into a header.
Type<std::string> routed_model() {
  const auto is_valid = [](const std::string& text) {
    return !text.empty() && text.size() <= routed_model_bytes_max && !text.starts_with(router_prefix) &&
           !text.starts_with(cascade_prefix) &&
           std::ranges::none_of(text, [](unsigned char c) { return std::iscntrl(c) != 0; });
  };
  return text_that(is_valid, "the name of a model, not of a router or a cascade", "MODEL", /*is_prose=*/false);
}

Type<Task> task() {
  using O = Option<Task>;
  return block<Task>("a task",
                     {
                         O("name", &Task::name, name(), "Shown in headers and metrics").required(),
                         O("description", &Task::description, task_text(), "What such requests ask for").required(),
                         O("examples", &Task::examples, list(task_text()), "Requests of this kind"),
                         O("models", &Task::models, list(routed_model()), "The models that may serve it").required(),
                         O("prefer", &Task::prefer, choice<Preference>(preference_names), "How one of them is chosen"),
                     });
}

// Calls `check` with each item of the list at `key` and its node, and reports those whose `identity` repeats.
template <class T, class Check>
void check_distinct(const std::vector<T>& items, std::string T::* identity, const Node& parent, std::string_view key,
                    Mistakes& mistakes, Check check) {
  for (std::size_t index = 0; index < items.size(); ++index) {
    const Node& node = parent.find(key)->children[index];
    const std::string& own = items[index].*identity;
    if (!own.empty() && &*std::ranges::find(items, own, identity) != &items[index]) {
      mistakes.add(node.place, fmt::format("\"{}\" is in {} twice", own, key));
    }
    check(items[index], node);
  }
}

void check_length(const Node& parent, std::string_view key, std::size_t max, Mistakes& mistakes) {
  const Node* items = parent.find(key);
  if (items == nullptr || items->kind != Node::Kind::list) return;
  if (items->children.empty() || items->children.size() > max) {
    mistakes.add(items->place, fmt::format("{} must have from 1 to {} items", key, max));
  }
}

void check_task(const Task& task, const Node& node, const std::vector<Price>& prices, Mistakes& mistakes) {
  check_length(node, "models", listed_models_max, mistakes);
  const auto has_price = [&](const std::string& model) { return std::ranges::count(prices, model, &Price::model) > 0; };
  if (task.prefer != Preference::cheapest || std::ranges::none_of(task.models, has_price)) return;
  for (const std::string& model : task.models) {
    if (model.empty() || has_price(model)) continue;
    mistakes.add(node.place,
                 fmt::format("\"{}\" has no price, though another model of this task has; add it to prices", model));
  }
}

Type<AliasTarget> alias_target() {
  using O = Option<AliasTarget>;
  return block<AliasTarget>(
      "a target", {
                      O("model", &AliasTarget::model, routed_model(), "The model that the engines are asked for"),
                      O("pool", &AliasTarget::pool, name(),
                        "The pool that serves it; without model, that pool's own model is meant"),
                      O("weight", &AliasTarget::weight, number(0, 1'000'000),
                        "Its share of new conversations; 0 moves its own away"),
                  });
}

void check_alias(const Alias& alias, const Node& node, const Settings& settings, Mistakes& mistakes) {
  check_length(node, "targets", listed_models_max, mistakes);
  if (!alias.targets.empty() && std::ranges::none_of(alias.targets, [](auto& each) { return each.weight > 0; }))
    mistakes.add(node.place, "no target has a weight above 0");
  for (std::size_t index = 0; index < alias.targets.size(); ++index) {
    const AliasTarget& target = alias.targets[index];
    const Node& own = node.find("targets")->children[index];
    const auto is_same = [&](const AliasTarget& other) {
      return other.model == target.model && other.pool == target.pool;
    };
    if (target.model.empty() && target.pool.empty()) {
      if (own.kind == Node::Kind::map && own.find("model") == nullptr && own.find("pool") == nullptr)
        mistakes.add(own.place, "a target needs a model, a pool or both");
    } else if (!target.pool.empty() && std::ranges::count(settings.pools, target.pool, &Pool::name) == 0) {
      mistakes.add(own.place, fmt::format("there is no pool \"{}\"; name one of those under pools", target.pool));
    } else if (target.model != alias.name && std::ranges::count(settings.aliases, target.model, &Alias::name) > 0) {
      mistakes.add(own.place, fmt::format("\"{}\" is an alias; name a model that an engine serves", target.model));
    } else if (&*std::ranges::find_if(alias.targets, is_same) != &target) {
      mistakes.add(own.place, "this target is in targets twice");
    }
  }
}

}  // namespace

Type<Alias> alias() {
  using O = Option<Alias>;
  return block<Alias>(
      "an alias", {
                      O("name", &Alias::name, routed_model(), "Requests call it as their model").required(),
                      O("targets", &Alias::targets, list(alias_target()), "The versions that it stands for").required(),
                  });
}

Type<RouterSettings> router() {
  using O = Option<RouterSettings>;
  return block<RouterSettings>(
      "a router",
      {
          O("name", &RouterSettings::name, name(), "Requests call it as the model router:NAME").required(),
          O("tasks", &RouterSettings::tasks, list(task()), "The kinds of request that it tells apart").required(),
          O("fallback_models", &RouterSettings::fallback_models, list(routed_model()),
            "Tried in order when no task matches, or its models are full or fail")
              .required(),
          O("embeddings_model", &RouterSettings::embeddings_model, routed_model(),
            "Match by meaning with this model, which a pool serves; without it, most requests go to fallback_models"),
      });
}

Type<Price> price() {
  using O = Option<Price>;
  auto amount = number(0, 1'000'000);
  amount.show = [](double) { return std::string(); };
  return block<Price>(
      "a price",
      {
          O("model", &Price::model, routed_model(), "As a router's tasks name it").required(),
          O("input", &Price::input, amount, "For a million prompt tokens, in any currency").required(),
          O("cached_input", &Price::cached_input, amount, "For a million cached ones; a tenth of input unless given"),
          O("output", &Price::output, amount, "For a million output tokens").required(),
      });
}

void report_router_conflicts(const Settings& settings, const Node& root, Mistakes& mistakes) {
  check_distinct(settings.aliases, &Alias::name, root, "aliases", mistakes,
                 [&](const Alias& each, const Node& node) { check_alias(each, node, settings, mistakes); });
  check_distinct(settings.prices, &Price::model, root, "prices", mistakes, [](const Price&, const Node&) {});
  check_distinct(
      settings.routers, &RouterSettings::name, root, "routers", mistakes,
      [&](const RouterSettings& each, const Node& node) {
        check_length(node, "tasks", router_texts_max, mistakes);
        check_length(node, "fallback_models", listed_models_max, mistakes);
        std::size_t texts = 0;
        check_distinct(each.tasks, &Task::name, node, "tasks", mistakes, [&](const Task& own, const Node& task_node) {
          check_task(own, task_node, settings.prices, mistakes);
          texts += 1 + own.examples.size();
        });
        if (texts > router_texts_max) {
          mistakes.add(node.place, fmt::format("a router may have {} descriptions and examples", router_texts_max));
        }
      });
}

}  // namespace warmroute::config
