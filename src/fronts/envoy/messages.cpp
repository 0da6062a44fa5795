#include "fronts/envoy/messages.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>

namespace warmroute::envoy {
namespace {

constexpr std::string_view destination_key = "x-gateway-destination-endpoint";
constexpr std::string_view balancer_namespace = "envoy.lb";
constexpr std::uint32_t full_duplex_streamed = 4;
constexpr std::uint32_t overwrite_action = 2;

using Namespaces = google::protobuf::RepeatedPtrField<pb::Namespace>;
using FieldValues = std::map<std::string, std::vector<std::string_view>>;  // by name, in lower case

const pb::Value* find_value(const Namespaces& namespaces, std::string_view name, std::string_view key) {
  for (const auto& each : namespaces) {
    if (each.name() != name) continue;
    for (const auto& member : each.content().members()) {
      if (member.key() == key) return &member.value();
    }
  }
  return nullptr;
}

std::string_view text_of(const pb::Value* value) { return value == nullptr ? std::string_view() : value->text(); }

// Removes the text up to the first separator, and that too.
std::string_view take_until(std::string_view& text, std::string_view separator) {
  const auto taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + separator.size()));
  return taken;
}

void add_value(FieldValues& values, std::string_view name, std::string_view value) {
  std::string lower(name);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return static_cast<char>(std::tolower(c)); });
  if (lower != "host") values[lower].push_back(value);  // Envoy lets no processor change it
}

FieldValues values_of(const net::Fields& fields) {
  FieldValues values;
  for (std::size_t index = 0; index < fields.size(); ++index)
    add_value(values, fields[index].name, fields[index].value);
  return values;
}

FieldValues values_of(std::string_view lines) {
  FieldValues values;
  for (auto line = take_until(lines, net::line_end); !line.empty(); line = take_until(lines, net::line_end)) {
    const auto name = take_until(line, net::field_separator);
    add_value(values, name, line);
  }
  return values;
}

void set_header(pb::HeaderChanges& changes, std::string_view name, std::string_view value, bool append = false) {
  auto& setting = *changes.add_set();
  setting.mutable_header()->set_name(std::string(name));
  setting.mutable_header()->set_value(std::string(value));
  // Envoy goes by the older flag, and other proxies by the action.
  if (append) {
    setting.mutable_append()->set_value(true);
  } else {
    setting.set_action(overwrite_action);
  }
}

void write_difference(pb::HeaderChanges& changes, const FieldValues& given, const FieldValues& wanted) {
  for (const auto& entry : given) {
    if (!wanted.contains(entry.first)) changes.add_remove(entry.first);
  }
  for (const auto& [name, values] : wanted) {
    if (const auto old = given.find(name); old != given.end() && old->second == values) continue;
    for (std::size_t index = 0; index < values.size(); ++index) set_header(changes, name, values[index], index > 0);
  }
}

pb::Value& add_member(pb::Object& object, std::string_view key) {
  auto& member = *object.add_members();
  member.set_key(std::string(key));
  return *member.mutable_value();
}

template <class Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace

bool names_full_duplex(const pb::FromEnvoy& first) {
  return !first.has_modes() || (first.modes().request_body() == full_duplex_streamed &&
                                first.modes().response_body() == full_duplex_streamed);
}

Result<net::Head, net::Fault> head_of(const pb::Headers& headers, std::size_t bytes_max) {
  constexpr std::string_view forbidden{"\r\n\0", 3};
  net::Head head;
  std::size_t bytes = 0;
  for (const auto& header : headers.list().headers()) {
    const std::string_view name = header.name();
    const std::string_view value = header.value().empty() ? header.old_value() : header.value();
    bytes += name.size() + net::field_separator.size() + value.size() + net::line_end.size();
    if (bytes > bytes_max) return net::Fault::head_too_large;
    if (name.empty() || name.find(' ') != std::string_view::npos ||
        name.find_first_of(forbidden) != std::string_view::npos ||
        value.find_first_of(forbidden) != std::string_view::npos) {
      return net::Fault::malformed;
    }
    if (name == ":method") head.method = value;
    if (name == ":path") head.target = value;
    if (name == ":status") head.status = number_in<unsigned>(value).value_or(0);
    if (name == ":authority") head.fields.add("host", value);
    if (name == "content-length") head.content_length = number_in<std::uint64_t>(value);
    if (!name.starts_with(':')) head.fields.add(name, value);
  }
  if (head.method.find(' ') != std::string::npos || head.target.find(' ') != std::string::npos) {
    return net::Fault::malformed;
  }
  head.chunked = !headers.end_of_stream() && !head.content_length;
  return head;
}

std::optional<std::vector<std::string>> subset_hint_of(const pb::FromEnvoy& message) {
  const auto* hint =
      find_value(message.metadata().namespaces(), "envoy.lb.subset_hint", "x-gateway-destination-endpoint-subset");
  if (hint == nullptr) return std::nullopt;
  std::vector<std::string> addresses;
  for (const auto& value : hint->list().values()) addresses.push_back(value.text());
  for (std::string_view joined = hint->text(); !joined.empty();) {
    std::erase(addresses.emplace_back(take_until(joined, ",")), ' ');
  }
  return addresses;
}

std::string_view served_by(const pb::FromEnvoy& message) {
  return text_of(
      find_value(message.metadata().namespaces(), balancer_namespace, "x-gateway-destination-endpoint-served"));
}

std::string_view reply_details_of(const pb::FromEnvoy& message) {
  return text_of(find_value(message.attributes(), "envoy.filters.http.ext_proc", "response.code_details"));
}

std::string route_request(const net::Head& given, std::string_view wanted, std::string_view destination) {
  pb::ToEnvoy message;
  auto& changes = *message.mutable_request_headers()->mutable_changes();
  auto start_line = take_until(wanted, net::line_end);
  take_until(start_line, " ");
  if (const auto target = take_until(start_line, " "); target != given.target) {
    set_header(*changes.mutable_headers(), ":path", target);
  }
  auto before = values_of(given.fields);
  auto after = values_of(wanted);
  before.erase(std::string(destination_key));
  after[std::string(destination_key)] = {destination};
  write_difference(*changes.mutable_headers(), before, after);
  auto& balancer = *add_member(*message.mutable_metadata(), balancer_namespace).mutable_object();
  add_member(balancer, destination_key).set_text(std::string(destination));
  return message.SerializeAsString();
}

std::string pass_reply_head(const net::Head& given, std::string_view wanted) {
  pb::ToEnvoy message;
  write_difference(*message.mutable_response_headers()->mutable_changes()->mutable_headers(), values_of(given.fields),
                   values_of(wanted));
  return message.SerializeAsString();
}

std::string pass_chunk(Side side, std::string_view data, bool last) {
  pb::ToEnvoy message;
  auto& part = side == Side::request ? *message.mutable_request_body() : *message.mutable_response_body();
  auto& chunk = *part.mutable_changes()->mutable_body()->mutable_chunk();
  chunk.set_data(std::string(data));
  chunk.set_end_of_stream(last);
  return message.SerializeAsString();
}

std::string pass_trailers(Side side) {
  pb::ToEnvoy message;
  if (side == Side::request) {
    message.mutable_request_trailers();
  } else {
    message.mutable_response_trailers();
  }
  return message.SerializeAsString();
}

std::string immediate_reply(unsigned status, std::string_view fields, std::string_view body) {
  pb::ToEnvoy message;
  auto& reply = *message.mutable_immediate_reply();
  reply.mutable_status()->set_code(status);
  write_difference(*reply.mutable_headers(), {}, values_of(fields));
  reply.set_body(std::string(body));
  reply.set_details("warmroute");
  return message.SerializeAsString();
}

}  // namespace warmroute::envoy
