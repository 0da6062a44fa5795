#include "base/address.hpp"

#include <gmock/gmock.h>

#include "base/percent.hpp"

namespace warmroute {
namespace {

using testing::HasSubstr;
using testing::Not;

template <class T>
std::string outcome(const Result<T>& result) {
  return result ? to_string(*result) : "error: " + result.error().message;
}

TEST(Address, ReadsNamesAndBothKindsOfIpAddress) {
  EXPECT_EQ(*parse_host_port("127.0.0.1:8080"), (HostPort{"127.0.0.1", 8080}));
  EXPECT_EQ(*parse_host_port("[::1]:65535"), (HostPort{"::1", 65535}));
  EXPECT_EQ(*parse_host_port("10.0.0.1.example:80"), (HostPort{"10.0.0.1.example", 80}));
  EXPECT_EQ(*parse_host_port("LocalHost:0"), (HostPort{"localhost", 0}));
  EXPECT_EQ(*parse_host_port("8080"), (HostPort{"127.0.0.1", 8080}));
}

TEST(Address, RefusesWhatIsNotAHostAndPort) {
  for (const auto* text :
       {"",           "80800",     ":8080",   "host",      "host:",        "host:65536",    "host:99999",
        "me@host:80", "[v1.a]:80", "host:-1", "host:80x",  "::1:80",       "[::1]",         "[::1:80",
        "[:80",       "[host]:80", "a b:80",  "10.0.1:80", "010.0.0.1:80", "http://host:80"}) {
    EXPECT_FALSE(parse_host_port(text)) << text;
  }
}

TEST(Url, SpellingsOfOneEngineAreEqual) {
  for (const auto* text : {"http://gpu1", "HTTP://GPU1:80/", "http://gpu1/v1", "http://gpu1:80/v1/"}) {
    EXPECT_EQ(outcome(parse_url(text)), "http://gpu1:80");
  }
}

TEST(Url, HttpsHasItsOwnPort) { EXPECT_EQ(outcome(parse_url("HTTPS://gpu1/v1")), "https://gpu1:443"); }

TEST(Url, KeepsABasePath) {
  EXPECT_EQ(outcome(parse_url("http://[::1]:8000/Llama/v1")), "http://[::1]:8000/Llama");
  EXPECT_EQ(parse_url("http://gpu1/apiv1")->base_path, "/apiv1");
  EXPECT_EQ(parse_url("http://gpu1/embeddings/v1")->base_path, "/embeddings");
}

TEST(Url, MistakesNameTheFix) {
  EXPECT_THAT(outcome(parse_url("gpu7:9000")), HasSubstr("as in http://gpu7:9000"));
  EXPECT_THAT(outcome(parse_url("ftp://gpu1")), HasSubstr("http:// or https://"));
  EXPECT_THAT(outcome(parse_url("http://gpu1:0")), HasSubstr("port 0"));
  EXPECT_THAT(outcome(parse_url("http://gpu1/a\r\nb")), HasSubstr("percent-encode"));
}

TEST(Url, SecretsAreRefusedAndNotRepeated) {
  for (const auto* text : {"http://me:hunter2@gpu1", "me:hunter2@gpu1:80", "http://gpu1/?key=hunter2"}) {
    EXPECT_THAT(outcome(parse_url(text)), testing::AllOf(HasSubstr("error: "), Not(HasSubstr("hunter2"))));
  }
}

TEST(Url, AQueryIsReadHoweverLooselyItIsEscaped) {
  EXPECT_EQ(query_of("/a?b=c%2Fd+e&f&g=100%&h=[é]=?"),
            (Query{{"b", "c/d+e"}, {"f", ""}, {"g", "100%"}, {"h", "[é]=?"}}));
  EXPECT_EQ(query_of("/a?"), Query());
  EXPECT_EQ(percent_encoded("a/b c~é", "/"), "a/b%20c~%C3%A9");
}

}  // namespace
}  // namespace warmroute
