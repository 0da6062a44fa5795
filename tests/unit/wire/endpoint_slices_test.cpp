#include "wire/endpoint_slices.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace warmroute::wire {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

EndpointSlices slices_in(const std::string& items) {
  const std::string start = R"({"kind":"EndpointSliceList","metadata":{"resourceVersion":"7"},"items":)";
  return parse_slice_page(start + items + "}")->slices;
}

EndpointSlice slice_with(std::vector<EndpointSlice::Endpoint> endpoints) {
  return {.ports = {{.name = "http", .number = 8000}}, .endpoints = std::move(endpoints)};
}

ServicePod pod_at(const std::string& host, const std::string& uid, bool takes_requests = true) {
  return {.address = {.host = host, .port = 8000}, .uid = uid, .takes_requests = takes_requests};
}

TEST(EndpointSlices, AbsentConditionsMeanReadyAndOnlyTheFirstAddressCounts) {
  const auto slices = slices_in(R"([{"metadata":{"name":"s"},"ports":[{"port":8000}],"endpoints":[
      {"addresses":["10.0.0.1","10.0.0.9"],"targetRef":{"name":"a","uid":"1"}},
      {"addresses":["10.0.0.2"],"conditions":{"ready":false}},
      {"addresses":["FD00::3"],"conditions":{"ready":true,"terminating":true}}]}])");
  const ServicePod named{.address = {.host = "10.0.0.1", .port = 8000}, .name = "a", .uid = "1"};
  EXPECT_THAT(*pods_of(slices, ""), ElementsAre(named, pod_at("10.0.0.2", "", false), pod_at("fd00::3", "", false)));
}

TEST(EndpointSlices, NullListsAndUnusableEntriesArePassedOver) {
  EXPECT_THAT(slices_in("null"), IsEmpty());
  EXPECT_THAT(*pods_of(slices_in(R"([{"metadata":{"name":"s"},"ports":null,"endpoints":null}])"), ""), IsEmpty());
  const auto slices = slices_in(R"([{"metadata":{"name":"s"},
      "ports":[{"port":53,"protocol":"UDP"},{"port":null},{"port":70000},{"port":8000,"protocol":"TCP"}],
      "endpoints":[7,{"addresses":[]},{"addresses":["a\r\nb"]},{"addresses":["x/y"]},{"addresses":["10.0.0.1"]}]}])");
  EXPECT_THAT(*pods_of(slices, ""), ElementsAre(pod_at("10.0.0.1", "")));
}

TEST(EndpointSlices, WhatIsNoListIsNotAnEmptyOne) {
  for (const char* body : {"", "{}", "[]", "<html>", R"({"kind":"EndpointSliceList","items":[]})",
                           R"({"kind":"PodList","metadata":{"resourceVersion":"7"}})"}) {
    EXPECT_FALSE(parse_slice_page(body)) << body;
  }
}

TEST(EndpointSlices, ThePortIsChosenByNameOrNumber) {
  EndpointSlices slices{{"s", slice_with({{.host = "10.0.0.1"}})}};
  slices["s"].ports.push_back({.name = "metrics", .number = 9000});
  EXPECT_EQ(pods_of(slices, "metrics")->at(0).address.port, 9000);
  EXPECT_EQ(pods_of(slices, "8000")->at(0).address.port, 8000);
  EXPECT_THAT(pods_of(slices, "").error().message, HasSubstr("several ports"));
  EXPECT_THAT(pods_of(slices, "80").error().message, HasSubstr("http (8000), metrics (9000)"));

  slices["without"] = {.endpoints = {{.host = "10.0.0.2"}}};
  EXPECT_EQ(pods_of(slices, "http")->size(), 1);
  EXPECT_EQ(pods_of(slices, "8000")->size(), 2);
}

TEST(EndpointSlices, EachPodAndAddressCountsOnceInEitherOrder) {
  const auto one = slice_with({{.host = "fd00::1", .uid = "dual"},
                               {.host = "10.0.0.2", .uid = "old", .terminating = true},
                               {.host = "10.0.0.3", .uid = "leaving"}});
  const auto other = slice_with({{.host = "10.0.0.1", .uid = "dual"},
                                 {.host = "10.0.0.2", .uid = "new"},
                                 {.host = "10.0.0.3", .uid = "leaving", .terminating = true}});
  const auto expected =
      ElementsAre(pod_at("10.0.0.1", "dual"), pod_at("10.0.0.2", "new"), pod_at("10.0.0.3", "leaving", false));
  EXPECT_THAT(*pods_of({{"a", one}, {"b", other}}, ""), expected);
  EXPECT_THAT(*pods_of({{"a", other}, {"b", one}}, ""), expected);
}

TEST(EndpointSlices, EventsOfEveryKindAreRead) {
  const auto event = [](const std::string& type) {
    return parse_slice_event(R"({"type":")" + type + R"(","object":{"metadata":{"name":"s","resourceVersion":"8"},
        "endpoints":[{"addresses":["10.0.0.1"]}],"code":410,"message":"too old"}})");
  };
  EXPECT_EQ(event("ADDED")->slice.endpoints.size(), 1);
  EXPECT_EQ(event("MODIFIED")->kind, SliceEvent::Kind::changed);
  EXPECT_EQ(event("DELETED")->kind, SliceEvent::Kind::deleted);
  EXPECT_EQ(event("BOOKMARK")->resource_version, "8");
  EXPECT_EQ(event("ERROR")->error.code, 410);
  EXPECT_EQ(event("ERROR")->error.message, "too old");
  EXPECT_FALSE(event("OTHER"));
  EXPECT_FALSE(parse_slice_event(R"({"type":"ADDED","object":{}})"));
  EXPECT_EQ(parse_api_status(502, "<html>").code, 502);
}

}  // namespace
}  // namespace warmroute::wire
