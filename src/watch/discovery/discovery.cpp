#include "watch/discovery/discovery.hpp"

#include "watch/discovery/source.hpp"

namespace warmroute::watch {

void Discovery::follow_settings(const FirstLook& first_look) {
  loop_.post([this, snapshot = runtime_.snapshot(), first_look] { follow(*snapshot, first_look); });
}

void Discovery::follow(const runtime::Snapshot& snapshot, const FirstLook& first_look) {
  auto outdated = std::exchange(sources_, {});
  for (const config::Pool& pool : snapshot.settings->pools) {
    if (!pool.discovers()) continue;
    const bool by_dns = pool.kubernetes.name.empty();
    const Source::Settings wanted{.dns = pool.dns,
                                  .service = pool.kubernetes,
                                  .api = by_dns ? config::KubernetesApi{} : snapshot.settings->kubernetes};
    const auto running = outdated.find(pool.name);
    if (running != outdated.end() && running->second->settings() == wanted) {
      sources_.insert(outdated.extract(running));
      continue;
    }
    const auto source = std::make_shared<Source>(wanted, snapshot.directory.pool_named(pool.name)->shared_from_this(),
                                                 roster_, first_look);
    sources_.emplace(pool.name, source);
    // Posted, so that it begins once its predecessor has withdrawn its warnings.
    loop_.post([this, source, by_dns] { net::spawn(by_dns ? follow_dns(source, runtime_) : follow_service(source)); });
  }
  for (const auto& [pool, source] : outdated) source->stop();
}

}  // namespace warmroute::watch
