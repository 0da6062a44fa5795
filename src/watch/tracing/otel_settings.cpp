#include "watch/tracing/otel_settings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <cstdlib>
#include <map>
#include <sstream>

#include "base/percent.hpp"
#include "base/version.hpp"
#include "net/head.hpp"

namespace warmroute::watch {
namespace {

// An empty one counts as unset.
std::string otel_variable(const std::string& name) {
  const char* value = secure_getenv(("OTEL_" + name).c_str());
  return value == nullptr ? "" : value;
}

// The name of the one that counts: that for traces, or else that for all signals.
std::string exporter_key(const std::string& suffix) {
  const std::string own = "EXPORTER_OTLP_TRACES_" + suffix;
  return otel_variable(own).empty() ? "EXPORTER_OTLP_" + suffix : own;
}

// Its message quotes nothing, since headers hold keys.
Result<std::map<std::string, std::string>> pairs_in(const std::string& name) {
  std::map<std::string, std::string> pairs;
  std::istringstream items(otel_variable(name));
  for (std::string item; std::getline(items, item, ',');) {
    if (boost::trim_copy(item).empty()) continue;
    const std::size_t sign = item.find('=');
    const std::string key = boost::trim_copy(item.substr(0, sign));
    const std::string value = percent_decoded(boost::trim_copy(item.substr(sign + 1)));
    if (sign == std::string::npos || key.empty() || (key + value).find_first_of("\r\n") != std::string::npos)
      return Error{fmt::format("OTEL_{} must be like key=value,key=value", name)};
    pairs[key] = value;
  }
  return pairs;
}

Result<double> number_in(const std::string& name, double otherwise, double least, double most) {
  const std::string text = otel_variable(name);
  double value = otherwise;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (text.empty() || (error == std::errc{} && *end == '\0' && value >= least && value <= most)) return value;
  return Error{fmt::format("OTEL_{} must be a number from {} to {}, not \"{}\"", name, least, most, text)};
}

Result<> read_collector(OtelSettings& settings) {
  const std::string protocol = exporter_key("PROTOCOL");
  if (const std::string given = otel_variable(protocol); !given.empty() && !given.starts_with("http/")) {
    return Error{
        fmt::format("OTEL_{} is {}, and traces are sent only over HTTP; set it to http/protobuf, and name the "
                    "collector's HTTP port, which is usually 4318",
                    protocol, given)};
  }
  const std::string key = exporter_key("ENDPOINT");
  const std::string given = otel_variable(key).empty() ? "http://localhost:4318" : otel_variable(key);
  const std::size_t path_at = std::min(given.find('/', given.find("//") + 2), given.size());
  const auto collector = parse_url(given.substr(0, path_at));
  if (!collector) return Error{fmt::format("OTEL_{} must be a URL like http://collector:4318", key)};
  settings.collector = *collector;
  settings.target = given.substr(path_at);
  if (!settings.target.ends_with('/') && (settings.target.empty() || key == "EXPORTER_OTLP_ENDPOINT"))
    settings.target += '/';
  if (key == "EXPORTER_OTLP_ENDPOINT") settings.target += "v1/traces";

  const auto fields = pairs_in(exporter_key("HEADERS"));
  if (!fields) return fields.error();
  for (const auto& [name, value] : *fields) net::append_field(settings.fields, name, value);
  net::append_field(settings.fields, "Content-Type", "application/x-protobuf");
  settings.tls.ca_file = otel_variable(exporter_key("CERTIFICATE"));
  settings.tls.cert_file = otel_variable(exporter_key("CLIENT_CERTIFICATE"));
  settings.tls.key_file = otel_variable(exporter_key("CLIENT_KEY"));
  return {};
}

Result<> read_sampling(OtelSettings& settings) {
  constexpr std::string_view parent_based = "parentbased_";
  std::string sampler = otel_variable("TRACES_SAMPLER");
  if (sampler.empty()) return {};
  settings.sampling.follows_parent = sampler.starts_with(parent_based);
  if (settings.sampling.follows_parent) sampler.erase(0, parent_based.size());
  if (sampler == "always_off") settings.sampling.ratio = 0;
  if (sampler == "always_on" || sampler == "always_off") return {};
  if (sampler != "traceidratio")
    return Error{"OTEL_TRACES_SAMPLER must be always_on, always_off or traceidratio, with or without parentbased_"};
  const auto ratio = number_in("TRACES_SAMPLER_ARG", 1, 0, 1);
  if (!ratio) return ratio.error();
  settings.sampling.ratio = *ratio;
  return {};
}

Result<> read_bounds(OtelSettings& settings) {
  const auto timeout = number_in(exporter_key("TIMEOUT"), to_seconds(settings.timeout) * 1000, 1, 600'000);
  const auto delay = number_in("BSP_SCHEDULE_DELAY", to_seconds(settings.delay) * 1000, 1, 600'000);
  const auto spans = number_in("BSP_MAX_QUEUE_SIZE", static_cast<double>(settings.spans_max), 1, 1'000'000);
  for (const auto* each : {&timeout, &delay, &spans}) {
    if (!*each) return each->error();
  }
  settings.timeout = from_seconds(*timeout / 1000);
  settings.delay = from_seconds(*delay / 1000);
  settings.spans_max = static_cast<std::size_t>(*spans);
  return {};
}

Result<> read_resource(OtelSettings& settings) {
  auto pairs = pairs_in("RESOURCE_ATTRIBUTES");
  if (!pairs) return pairs.error();
  if (const std::string name = otel_variable("SERVICE_NAME"); !name.empty()) (*pairs)["service.name"] = name;
  pairs->emplace("service.name", "warmroute");
  pairs->emplace("service.version", version());
  for (const auto& [key, value] : *pairs) settings.resource.push_back({key, value});
  return {};
}

}  // namespace

Result<std::optional<OtelSettings>> otel_settings() {
  const std::string exporters = otel_variable("TRACES_EXPORTER");
  const bool is_wanted =
      exporters.empty() ? !otel_variable(exporter_key("ENDPOINT")).empty() : net::lists_token(exporters, "otlp");
  if (!is_wanted || net::equals_ignoring_case(otel_variable("SDK_DISABLED"), "true"))
    return std::optional<OtelSettings>();
  OtelSettings settings;
  for (const auto read : {read_collector, read_sampling, read_bounds, read_resource}) {
    if (const auto done = read(settings); !done) return done.error();
  }
  return std::optional(std::move(settings));
}

}  // namespace warmroute::watch
