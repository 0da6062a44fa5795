#include <gtest/gtest.h>

#include <future>

#include "net/client_connection.hpp"
#include "net/loop.hpp"
#include "net/server_connection.hpp"

namespace warmroute::net {
namespace {

using Fetched = Result<Origin::Reply, Fault>;

Task<> echo_in_two_chunks(ServerConnection& client, std::string_view body) {
  if (client.request().path() == "/silent") co_await sleep_for(1h);
  client.begin_reply(200, "OK", "", std::nullopt);
  std::ignore = co_await client.write(body.substr(0, body.size() / 2));
  std::ignore = co_await client.write_last(body.substr(body.size() / 2));
}

Task<> fetch_twice(Url url, Origin::Fetch call, std::promise<Fetched> result) {
  Origin origin(url);
  std::ignore = co_await origin.fetch(call);
  auto second = co_await origin.fetch(call);
  result.set_value(std::move(second));
}

class Exchange : public testing::Test {
 protected:
  Exchange() {
    auto listener = listen({.host = "127.0.0.1", .port = 0});
    url.address = listener->address;
    loop.spawn(serve(std::move(*listener), echo_in_two_chunks));
  }

  Fetched fetch(const Origin::Fetch& call) {
    std::promise<Fetched> result;
    auto future = result.get_future();
    loop.spawn(fetch_twice(url, call, std::move(result)));
    return future.get();
  }

  Loop loop{"test"};
  Url url;
};

TEST_F(Exchange, BodiesOfAnySizeComeBackWhole) {
  for (const std::size_t size : {0, 1, 16'384, 70'000, 7'000'000}) {
    std::string body(size, ' ');
    for (std::size_t i = 0; i < size; ++i) body[i] = static_cast<char>(i % 251);
    const auto reply = fetch({.method = "POST", .target = "/", .body = body});
    ASSERT_TRUE(reply) << size;
    EXPECT_TRUE(reply->body == body) << size;
  }
}

TEST_F(Exchange, HostNamesAreResolved) {
  url.address.host = "localhost";
  EXPECT_EQ(fetch({.target = "/"})->status, 200);
}

TEST_F(Exchange, ASilentServerTimesOut) {
  EXPECT_EQ(fetch({.target = "/silent", .deadline = Clock::now() + 20ms}).error(), Fault::timed_out);
}

TEST_F(Exchange, AClosedPortRefuses) {
  url.address = listen({.host = "127.0.0.1", .port = 0})->address;
  EXPECT_EQ(fetch({.target = "/"}).error(), Fault::refused);
}

TEST_F(Exchange, ATakenPortIsExplained) {
  EXPECT_NE(listen(url.address).error().message.find("choose another port"), std::string::npos);
}

}  // namespace
}  // namespace warmroute::net
