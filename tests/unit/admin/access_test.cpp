#include "admin/access.hpp"

#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <cstring>
#include <utility>
#include <vector>

namespace warmroute::admin {
namespace {

using Lines = std::vector<std::pair<const char*, const char*>>;

constexpr AccessRules local{.token = "sesame", .own_host = "gateway", .on_loopback = true};
constexpr AccessRules exposed{.token = "sesame", .own_host = "0.0.0.0"};

unsigned status_of(const AccessRules& rules, const char* method, const char* target, const Lines& lines = {}) {
  net::Head request{.method = method, .target = target};
  for (const auto& [name, value] : lines) request.fields.add(name, value);
  const auto denial = denial_for(request, rules);
  return denial ? denial->status : 200;
}

bool is_loopback_text(const char* text) {
  sockaddr_storage address{};
  sockaddr_in v4{.sin_family = AF_INET};
  sockaddr_in6 v6{.sin6_family = AF_INET6};
  if (inet_pton(AF_INET, text, &v4.sin_addr) == 1) std::memcpy(&address, &v4, sizeof v4);
  if (inet_pton(AF_INET6, text, &v6.sin6_addr) == 1) std::memcpy(&address, &v6, sizeof v6);
  return is_loopback(address);
}

TEST(AdminAccess, OffLoopbackOnlyTheProbesAndTheDashboardsFilesAreOpen) {
  for (const auto* path : {"/healthz", "/readyz?verbose", "/", "/assets/main.js"}) {
    EXPECT_EQ(status_of(exposed, "GET", path, {{"Host", "gateway.example"}}), 200) << path;
    EXPECT_EQ(status_of(exposed, "POST", path), 401) << path;
  }
  for (const auto* path : {"/api/history", "/assets/../metrics", "/metrics", "/api/status", "/healthz/../metrics"}) {
    EXPECT_EQ(status_of(exposed, "GET", path, {{"Host", "localhost"}}), 401) << path;
    EXPECT_EQ(status_of(exposed, "GET", path, {{"Host", "a.example"}, {"Authorization", "bearer sesame"}}), 200);
    EXPECT_EQ(status_of({}, "GET", path), 403) << path;
  }
}

TEST(AdminAccess, OnlyTheWholeTokenOpens) {
  for (const auto* given : {"", "Bearer", "Bearer ", "Bearer sesam", "Bearer sesame2", "Bearer SESAME", "sesame"}) {
    EXPECT_EQ(status_of(local, "DELETE", "/", {{"Authorization", given}}), 401) << given;
    EXPECT_EQ(status_of({.on_loopback = true}, "DELETE", "/", {{"Authorization", given}}), 403) << given;
  }
  EXPECT_EQ(status_of(local, "DELETE", "/", {{"Authorization", "Bearer sesame"}}), 200);
}

TEST(AdminAccess, OnLoopbackTheHostMustBeThisMachine) {
  for (const auto* host : {"127.0.0.1:8081", "[::1]:8081", "[::1]", "LocalHost", "gateway:8081"}) {
    EXPECT_EQ(status_of(local, "GET", "/metrics", {{"Host", host}}), 200) << host;
  }
  for (const auto* host : {"a.example:8081", "127.0.0.1.a.example", "localhost.a.example", "[", ":1"}) {
    EXPECT_EQ(status_of(local, "GET", "/metrics", {{"Host", host}}), 403) << host;
  }
}

TEST(AdminAccess, WildcardsAreNotLoopback) {
  for (const auto* text : {"127.0.0.1", "127.8.9.1", "::1"}) EXPECT_TRUE(is_loopback_text(text)) << text;
  for (const auto* text : {"0.0.0.0", "::", "192.0.2.127", "2001:db8::1"}) EXPECT_FALSE(is_loopback_text(text)) << text;
}

}  // namespace
}  // namespace warmroute::admin
