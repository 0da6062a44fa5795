#include "fronts/envoy/addresses.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <set>

namespace warmroute::envoy {
namespace {

constexpr Duration look_up_interval = 5s;
constexpr Duration first_look_up_time = 1s;

// One spelling for each address. Empty for a name.
std::string canonical_ip(const std::string& text) {
  in6_addr binary{};
  std::array<char, INET6_ADDRSTRLEN> spelt{};
  for (const int family : {AF_INET, AF_INET6}) {
    if (::inet_pton(family, text.c_str(), &binary) == 1) ::inet_ntop(family, &binary, spelt.data(), spelt.size());
  }
  return spelt.data();
}

// IPv4 if there is one, since engines often listen on nothing else. The order of the answer does not matter.
std::string look_up(const std::string& name) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(name.c_str(), nullptr, &hints, &found) != 0) return {};
  std::vector<std::string> ips;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> ip{};
    if (::getnameinfo(each->ai_addr, each->ai_addrlen, ip.data(), ip.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      ips.emplace_back(ip.data());
    }
  }
  ::freeaddrinfo(found);
  const auto rank = [](const std::string& ip) { return std::pair(ip.find(':') != std::string::npos, ip); };
  return ips.empty() ? "" : std::ranges::min(ips, {}, rank);
}

}  // namespace

Addresses::Addresses(const runtime::Runtime& runtime) : runtime_(runtime), thread_([this] { keep_looking_up(); }) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, first_look_up_time, [this] { return looked_up_; });
}

Addresses::~Addresses() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

std::optional<HostPort> Addresses::of(const pool::Backend& backend) {
  const HostPort& given = backend.url.address;
  if (auto ip = canonical_ip(given.host); !ip.empty()) return HostPort{std::move(ip), given.port};
  const std::scoped_lock lock(mutex_);
  const auto known = by_name_.find(given.host);
  if (known == by_name_.end()) {
    wanted_ = true;
    changed_.notify_all();
    return std::nullopt;
  }
  return HostPort{known->second, given.port};
}

std::vector<Hash> Addresses::keys_at(const pool::Pool& pool, std::span<const std::string> places) {
  constexpr std::uint16_t any_port = 0;
  std::set<std::pair<std::string, std::uint16_t>> listed;
  for (const auto& place : places) {
    if (auto ip = canonical_ip(place); !ip.empty()) {
      listed.emplace(std::move(ip), any_port);
    } else if (const auto address = parse_host_port(place); address && address->port != any_port) {
      listed.emplace(canonical_ip(address->host), address->port);
    }
  }
  std::vector<Hash> keys;
  const auto is_listed = [&](const HostPort& address) {
    return listed.contains({address.host, address.port}) || listed.contains({address.host, any_port});
  };
  for (const auto& backend : pool.members.backends()) {
    const auto address = of(*backend);
    if (address && !address->host.empty() && is_listed(*address)) keys.push_back(backend->key());
  }
  std::ranges::sort(keys);
  return keys;
}

void Addresses::keep_looking_up() {
  pthread_setname_np(pthread_self(), "picker-names");
  for (std::unique_lock lock(mutex_); !stopping_;) {
    wanted_ = false;
    lock.unlock();
    Table fresh = look_up_all(by_name_);
    lock.lock();
    by_name_ = std::move(fresh);
    looked_up_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, look_up_interval, [this] { return wanted_ || stopping_; });
  }
}

// A failed look-up keeps the last answer.
Addresses::Table Addresses::look_up_all(const Table& before) const {
  Table table;
  const auto snapshot = runtime_.snapshot();
  for (const auto& pool : snapshot->directory.pools()) {
    for (const auto& backend : pool->members.backends()) {
      const std::string& name = backend->url.address.host;
      if (table.contains(name) || !canonical_ip(name).empty()) continue;
      auto& ip = table[name] = look_up(name);
      if (const auto old = before.find(name); ip.empty() && old != before.end()) ip = old->second;
    }
  }
  return table;
}

}  // namespace warmroute::envoy
