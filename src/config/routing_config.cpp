#include "config/routing_config.hpp"

#include "config/types.hpp"

namespace warmroute::config {
namespace {

using O = Option<PolicySettings>;

constexpr auto strategy_names =
    std::to_array<std::string_view>({"RANDOM", "LEAST_OUTSTANDING_REQUESTS", "PREFIX_AWARE", "KV_AWARE"});
constexpr std::array strategy_kinds{PolicyKind::random, PolicyKind::least_outstanding, PolicyKind::prefix_hash,
                                    PolicyKind::automatic};

Type<PolicyKind> strategy() {
  const auto index = index_in(strategy_names);
  return {.shape = index.shape, .read = [index](const Node& node, PolicyKind& kind, const Reading& reading) {
            std::size_t position = strategy_kinds.size();
            index.read(node, position, reading);
            if (position < strategy_kinds.size()) kind = strategy_kinds.at(position);
          }};
}

Type<PolicySettings> prefix_aware() {
  return block<PolicySettings>(
      "a PrefixAwareRoutingConfig",
      {
          O("PrefixLength", &PolicySettings::prefix_length, integer(1024, 65536), "The same as prefix_length")
              .required(),
          O("ConcurrencyThreshold", &PolicySettings::concurrency_threshold, integer(1, 1024),
            "The same as concurrency_threshold")
              .required(),
      });
}

PolicySettings& whole(PolicySettings& settings) { return settings; }

}  // namespace

Type<PolicySettings> routing_config() {
  auto type = block<PolicySettings>(
      "a RoutingConfig",
      {
          O("RoutingStrategy", &PolicySettings::kind, strategy(), "KV_AWARE is auto, and PREFIX_AWARE is prefix-hash")
              .required(),
          O("PrefixAwareRoutingConfig", whole, prefix_aware(), "For PREFIX_AWARE"),
      });
  type.read = [read = std::move(type.read)](const Node& node, PolicySettings& settings, const Reading& reading) {
    read(node, settings, reading);
    const Node* named = node.find("RoutingStrategy");
    if (named != nullptr && named->text == "PREFIX_AWARE" && node.find("PrefixAwareRoutingConfig") == nullptr) {
      reading.mistakes->add(
          named->place, "PREFIX_AWARE needs a PrefixAwareRoutingConfig, with PrefixLength and ConcurrencyThreshold");
    }
  };
  return type;
}

}  // namespace warmroute::config
