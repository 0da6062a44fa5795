#include "config/load.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/random.hpp"

namespace warmroute::config {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr const char* sample = R"(version: 1
listen: 0.0.0.0:9000
threads: 3
reply_headers: false
log_level: debug
access_log: "-"
pools:
  - name: chat
    backends:
      - http://gpu1:8000/v1
      - {url: "http://gpu2:8000", name: big}
    policy: prefix-hash
    prefix_length: 2048
    concurrency_threshold: 7
    api_key_env: ENGINE_KEY
)";

// Three lines, to which a test adds the fourth.
std::string pool_and(const std::string& more) { return "pools:\n  - name: a\n    backends: [http://gpu1]\n" + more; }

class Load : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove(path); }

  Result<Settings> from(const std::string& text) {
    std::ofstream(path, std::ios::binary) << text;
    sources.file = path;
    return load(sources);
  }

  // With the file called "f".
  std::string mistakes_in(const std::string& text) {
    const auto result = from(text);
    auto message = result ? "valid" : result.error().message;
    for (auto at = message.find(path); at != std::string::npos; at = message.find(path)) {
      message.replace(at, path.size(), "f");
    }
    return message;
  }

  std::string path = fmt::format("{}warmroute-{}.yaml", testing::TempDir(), getpid());
  Sources sources{.environment = {{"ENGINE_KEY", "hunter2"}}};
};

Pool own_endpoint(Pool pool) {
  pool.endpoint = pool.name;
  pool.variant = "AllTraffic";
  return pool;
}

TEST_F(Load, ReadsEveryOption) {
  const Pool chat{.name = "chat",
                  .backends = {{"chat-1", {{"gpu1", 8000}}}, {"big", {{"gpu2", 8000}}}},
                  .policy = {PolicyKind::prefix_hash, 2048, 7},
                  .api_key = "hunter2"};
  const Settings expected{.listen = {"0.0.0.0", 9000},
                          .threads = 3,
                          .reply_headers = false,
                          .log_level = LogLevel::debug,
                          .access_log = "-",
                          .pools = {own_endpoint(chat)}};
  EXPECT_EQ(*from(sample), expected);
}

TEST_F(Load, BackendsAloneAreEnough) {
  const Settings expected{
      .pools = {own_endpoint({"default", {{"default-1", {{"a", 80}}}, {"default-2", {{"b", 80}}}}})}};
  EXPECT_EQ(*load({.flags = {{"--backend", {"http://a", "http://b"}}}}), expected);
  EXPECT_EQ(*load({.environment = {{"WARMROUTE_BACKENDS", " http://a , http://b,"}}}), expected);
  EXPECT_THAT(load({}).error().message, StartsWith("there are no backends; give --backend URL"));
}

TEST_F(Load, FlagsBeatVariablesWhichBeatTheFile) {
  sources.environment["WARMROUTE_THREADS"] = "";
  EXPECT_EQ(from(sample)->threads, 3);
  sources.environment["WARMROUTE_THREADS"] = "4";
  EXPECT_EQ(from(sample)->threads, 4);
  sources.flags["--threads"] = {"5"};
  EXPECT_EQ(from(sample)->threads, 5);
}

TEST_F(Load, PolicyFlagAppliesToEveryPoolAndBackendFlagToOne) {
  sources.flags = {{"--backend", {"http://extra"}}, {"--policy", {"random"}}};
  const auto pools = from(sample)->pools;
  ASSERT_EQ(pools.size(), 2);
  EXPECT_EQ(pools[0].backends.size(), 2);
  EXPECT_EQ(pools[0].policy, (PolicySettings{PolicyKind::random, 2048, 7}));
  EXPECT_EQ(pools[1], own_endpoint(Pool{"default", {{"default-1", {{"extra", 80}}}}, {PolicyKind::random}}));
}

TEST_F(Load, BackendFlagReplacesOnlyTheBackendsOfTheFilesDefaultPool) {
  sources.flags = {{"--kubernetes-service", {"vllm"}}};
  EXPECT_THAT(from(pool_and(""))->pools,
              ElementsAre(testing::Property(&Pool::discovers, false), testing::Property(&Pool::discovers, true)));

  sources.flags = {{"--backend", {"http://new"}}};
  EXPECT_THAT(
      from("pools: [{name: default, backends: [http://old], api_key_env: ENGINE_KEY}]")->pools,
      ElementsAre(own_endpoint({.name = "default", .backends = {{"default-1", {{"new", 80}}}}, .api_key = "hunter2"})));
}

TEST_F(Load, ReportsEveryMistakeOnceInTheOrderOfTheFile) {
  sources.flags["--prefix-length"] = {"1023"};
  EXPECT_EQ(mistakes_in(pool_and("    polcy: auto\n  - name: b\n    backend: [http://b]\nthreads: many\n")),
            "--prefix-length: this must be a whole number from 1024 to 65536\n"
            "f:4: unknown key \"polcy\"; did you mean \"policy\"?\n"
            "f:6: unknown key \"backend\"; did you mean \"backends\"?\n"
            "f:7: threads must be a whole number from 0 to 1024");
}

TEST_F(Load, EachMistakeNamesItsLineAndCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"    name: b", "duplicate key \"name\"; it is also on line 2"},
      {"  - {name: a, backends: [{url: http://b, name: b}]}", "duplicate pool name \"a\"; it is also at f:2"},
      {"  - {name: b, backends: [{url: http://b, name: a-1}]}", "duplicate backend name \"a-1\""},
      {"  - {name: b, backends: [http://GPU1:80/v1]}", "duplicate backend \"http://gpu1:80\"; it is also at f:3"},
      {"  - {name: b, backends: [gpu2:8000]}", "a URL starts with http://, as in http://gpu2:8000"},
      {"tls: {cert_file: a}", "tls needs both cert_file and key_file"},
      {"tls: {client_ca_file: a}", "tls needs both cert_file and key_file"},
      {"    tls: {key_file: a}", "tls needs both cert_file and key_file"},
      {"    tls: {ca_file: a, verify: false}", "ca_file has no effect with verify: false"},
      {"  - {name: b, backends: [http://localhost:8080]}", "localhost:8080 is the gateway's own listen address"},
      {"  - {name: b, backends: http://b}", "backends must be a list"},
      {"  - {name: b}", "a pool needs \"backends\""},
      {"  - {name: b, kubernetes: {port: http}}", "a pool's kubernetes needs \"service\""},
      {"  - {name: b, kubernetes: {service: llm/vllm}}", "service: give the name alone"},
      {"  - {name: b, kubernetes: {service: b, port: 65536}}", "port must be a port's name, or a number"},
      {"  - {name: b, kubernetes: {service: b}, dns: http://b}", "give either kubernetes or dns"},
      {"  - {name: b, dns: http://b, kv_events_replay_port: 5558}", "a replay socket needs a feed"},
      {R"(  - {name: "b\r\nx", backends: [http://b]})", "name must be up to 63 ASCII letters"},
      {"  - http://b", "this must be a pool"},
      {"policy: auto", "unknown key \"policy\" here; it belongs in a pool"},
      {"    threads: 2", "unknown key \"threads\" here; it belongs at the top level"},
      {"    policy: round_robin",
       "policy must be one of auto, random, round-robin, least-outstanding, prefix-hash; did you mean "
       "\"round-robin\"?"},
      {"    concurrency_threshold: 1025", "concurrency_threshold must be a whole number from 1 to 1024"},
      {"    api_key_env: OTHER_KEY", "api_key_env: the variable OTHER_KEY is not set"},
      {"threads: [1]", "threads must be a whole number from 0 to 1024, not a list"},
      {"threads:", "threads must be a whole number from 0 to 1024, but has no value"},
      {"threads: -1", "threads must be"},
      {"threads: 1.5", "threads must be"},
      {"threads: 18446744073709551617", "threads must be"},
      {"reply_headers: maybe", "reply_headers must be true or false"},
      {"admin: 0.0.0.0:8080", "listen and admin both use port 8080"},
      {"\tpolicy: auto", "this line is indented with a tab"},
      {"access_log: \"open\n", "the file ends inside a quoted value"},
      {"access_log: -", "a lone dash needs quotes"},
      {"threads:\u00A02\nadmin: a:1", "this line has a no-break space"},
      {"```", "this line is Markdown"},
      {"access_log: !env LOG", "YAML tags"},
      {"access_log: &a [*a]", "an alias cannot be used inside its own anchor"},
      {"---\nthreads: 2", "a second YAML document starts here"},
      {"version: 3\nnovelty: 1", "the file is of version 3"},
      {R"("\e[2J": 1)", R"(unknown key "\x1b[2J")"},
  };
  for (const auto& [line, message] : cases) {
    EXPECT_THAT(mistakes_in(pool_and(line)), testing::AllOf(StartsWith("f:4: " + message), Not(HasSubstr("\n"))));
  }
}

TEST_F(Load, SageMakersRoutingConfigIsReadAndChecked) {
  const auto pool = [](const std::string& more) { return "pools: [{name: a, backends: [http://a], " + more + "}]"; };
  const std::string prefix_aware = "RoutingConfig: {RoutingStrategy: PREFIX_AWARE";
  EXPECT_EQ(from(pool(prefix_aware + ", PrefixAwareRoutingConfig: {PrefixLength: 2048, ConcurrencyThreshold: 7}}"))
                ->pools[0]
                .policy,
            (PolicySettings{PolicyKind::prefix_hash, 2048, 7}));
  EXPECT_EQ(from(pool("RoutingConfig: {RoutingStrategy: LEAST_OUTSTANDING_REQUESTS}"))->pools[0].policy.kind,
            PolicyKind::least_outstanding);
  const std::pair<std::string, std::string> cases[] = {
      {pool(prefix_aware + "}"), "needs a PrefixAwareRoutingConfig"},
      {pool(prefix_aware + ", PrefixAwareRoutingConfig: {PrefixLength: 9, ConcurrencyThreshold: 7}}"), "1024 to 65536"},
      {pool("policy: auto, RoutingConfig: {RoutingStrategy: KV_AWARE}"), "not both"},
      {pool("weight: 0"), "weight above 0"},
      {pool("weight: nan"), "a number from 0"},
      {pool("}, {name: b, backends: [http://b], endpoint: a, variant: AllTraffic"), "duplicate variant"},
      {pool("") + "\naccess_keys: [{id: A}]", "secret_env or secret_file"}};
  for (const auto& [text, cause] : cases) EXPECT_THAT(mistakes_in(text), testing::HasSubstr(cause)) << text;
}

TEST_F(Load, OnePortOnDifferentHostsIsNoClash) {
  EXPECT_EQ(mistakes_in(pool_and("listen: 10.0.0.1:80\nadmin: 127.0.0.1:80")), "valid");
  EXPECT_EQ(mistakes_in(pool_and("listen: 0.0.0.0:80")), "valid");
}

TEST_F(Load, SecretsAreNeverRepeated) {
  sources.environment["BROKEN_KEY"] = "hunter2\n";
  for (const auto* line : {"    api_key_env: BROKEN_KEY", "    api_key_env: hf_hunter2", "    api_key: hunter2",
                           "  - {api_key:hunter2}", "  - {name: b, backends: ['http://me:hunter2@b']}"}) {
    EXPECT_THAT(mistakes_in(pool_and(line)), testing::AllOf(StartsWith("f:4: "), Not(HasSubstr("hunter2"))));
  }
}

TEST_F(Load, AliasesAndMergeKeysShareSettings) {
  const auto pools = from(
                         "pools:\n  - &a {name: a, backends: [http://a], policy: random}\n"
                         "  - {name: b, <<: *a, backends: [http://b]}\n")
                         ->pools;
  EXPECT_EQ(pools.at(1), own_endpoint(Pool{"b", {{"b-1", {{"b", 80}}}}, {PolicyKind::random}}));
}

TEST_F(Load, HugeDocumentsAreRefused) {
  std::string bomb = "k0: &k0 x\n";
  for (int i = 1; i < 30; ++i) bomb += fmt::format("k{0}: &k{0} [*k{1}, *k{1}, *k{1}, *k{1}]\n", i, i - 1);
  EXPECT_THAT(mistakes_in(bomb), HasSubstr("too many values"));
  EXPECT_THAT(mistakes_in(std::string(10'000, '[')), HasSubstr("nested over 32 deep"));
  EXPECT_THAT(mistakes_in(std::string(5'000'000, '#')), HasSubstr("over 4 MiB"));
}

TEST_F(Load, EncodingsAndLineEndsMakeNoDifference) {
  std::string windows = "\xEF\xBB\xBF";
  std::string little_endian = "\xFF\xFE";
  std::string big_endian = "\xFE\xFF";
  for (const char c : std::string(sample)) {
    windows += c == '\n' ? "\r\n" : std::string(1, c);
    little_endian += {c, '\0'};
    big_endian += {'\0', c};
  }
  for (const auto& text : {windows, little_endian, big_endian, fmt::format("---\n{}---\n", sample)}) {
    EXPECT_EQ(*from(text), *from(sample));
  }
}

TEST_F(Load, Utf16KeepsItsCharactersAndItsMistakes) {
  const auto utf16 = [](std::u16string_view text) {
    return std::string(reinterpret_cast<const char*>(text.data()), 2 * text.size());
  };
  const std::u16string start = u"\uFEFFpools: [{name: a, backends: [http://gpu1]}]\r\n";
  EXPECT_EQ(from(utf16(start + u"access_log: č一😀"))->access_log, "č一😀");
  EXPECT_THAT(mistakes_in(utf16(start + u"access_log: \"a\r\n")), StartsWith("f:2: the file ends inside a quoted"));
  EXPECT_THAT(mistakes_in(utf16(start + u"access_log: -\r\n")), StartsWith("f:2: a lone dash"));
  EXPECT_THAT(mistakes_in(utf16(start.substr(1))), HasSubstr("byte order mark"));
  EXPECT_THAT(mistakes_in("# mine\rthreads: 3\r"), HasSubstr("CR alone"));
}

TEST_F(Load, SaysWhyAFileIsOfNoUse) {
  EXPECT_THAT(mistakes_in(""), StartsWith("f: the file is empty"));
  EXPECT_THAT(mistakes_in(","), StartsWith("f:1: not valid YAML (stray punctuation)"));
  EXPECT_THAT(mistakes_in("# to do\n"), StartsWith("f: the file is empty"));
  EXPECT_THAT(load({.file = testing::TempDir()}).error().message, HasSubstr("is a directory"));
  EXPECT_THAT(load({.file = path + ".missing"}).error().message, HasSubstr("No such file"));
}

TEST_F(Load, ADamagedFileIsValidOrGetsAPlacedMessage) {
  constexpr std::string_view syntax = " \n\t:-[]{},&*!|>'\"#%?a1";
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    std::string text = sample;
    for (int edit = 0; edit < 3; ++edit) text[random.below(text.size())] = syntax[random.below(syntax.size())];
    EXPECT_THAT(mistakes_in(text), testing::AnyOf("valid", StartsWith("f:"))) << text;
  }
}

TEST(Warnings, OnlyNearMissesOfKnownVariablesAreMentioned) {
  Sources sources;
  for (const auto* name : {"BACKEND", "POLICY", "CONFIG", "PORT", "BINARY", "SERVICE_HOST", "ADMIN_PORT", ""}) {
    sources.environment[fmt::format("WARMROUTE_{}", name)] = "x";
  }
  EXPECT_THAT(warnings(sources),
              ElementsAre(R"(ignoring the variable "WARMROUTE_BACKEND"; did you mean "WARMROUTE_BACKENDS"?)"));
}

}  // namespace
}  // namespace warmroute::config
