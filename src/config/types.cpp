#include "config/types.hpp"

#include <fmt/format.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "config/amounts.hpp"
#include "config/text_file.hpp"
#include "config/variables.hpp"

namespace warmroute::config {
namespace {

constexpr std::size_t name_bytes_max = 63;

// `parse` fails with an empty message where the shape's own words say enough.
template <class T>
Type<T> scalar(Shape shape, std::function<Result<T>(const std::string&, const Environment&)> parse,
               std::function<std::string(const T&)> show) {
  auto read = [shape, parse = std::move(parse)](const Node& node, T& value, const Reading& reading) {
    const auto is_valid = [&](const std::string& text) { return static_cast<bool>(parse(text, *reading.environment)); };
    const auto text = filled_in(node, shape, reading, is_valid);
    if (!text) return;
    if (auto parsed = parse(*text, *reading.environment)) {
      value = std::move(*parsed);
    } else {
      reject(node, shape, reading, parsed.error().message);
    }
  };
  return {.shape = std::move(shape), .read = std::move(read), .show = std::move(show)};
}

Result<std::uint64_t> parse_count(std::string_view text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc{} || end != text.end()) return Error{};
  return count;
}

std::string show_count(std::uint64_t count) { return std::to_string(count); }

Result<std::uint64_t> within(Shape::Range range, Result<std::uint64_t> count) {
  if (count && (*count < range.min || *count > range.max)) return Error{};
  return count;
}

// A whole number of `Base`s, kept as a T.
template <class T, class Base = T>
Type<T> amount(Shape shape, Result<std::uint64_t> (*parse)(std::string_view), std::string (*show)(std::uint64_t),
               Shape::Range range) {
  shape.expected += fmt::format(" from {} to {}", show(range.min), show(range.max));
  return scalar<T>(
      std::move(shape),
      [=](const std::string& text, const Environment&) -> Result<T> {
        const auto count = within(range, parse(text));
        if (!count) return count.error();
        return T(static_cast<Base>(*count));
      },
      [=](const T& value) { return show(static_cast<std::uint64_t>(value / static_cast<Base>(1))); });
}

bool is_control(unsigned char c) { return std::iscntrl(c) != 0; }

bool is_dns_label(std::string_view text) {
  return is_name(text) && text.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos &&
         !text.ends_with('-');
}

std::string as_written(const std::string& text) { return text; }

// A key pasted in place of its variable's name must not be repeated, so only a NAME_LIKE_THIS is.
std::string describe_variable(const std::string& name) {
  const bool conventional = name.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == std::string::npos &&
                            name.find('_') != std::string::npos;
  return conventional ? "the variable " + name : "the variable of that name";
}

// HTTP drops the white space around a header's value, so a secret that kept it would match nothing.
std::string trimmed(std::string text) {
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text.erase(0, text.find_first_not_of(" \t\r\n"));
}

Result<std::string> look_up_secret(const std::string& name, const Environment& environment) {
  const auto found = environment.find(name);
  const auto variable = describe_variable(name);
  if (found == environment.end() || trimmed(found->second).empty()) {
    return Error{variable + " is not set; export the key in a variable, and give only its name here"};
  }
  if (std::ranges::any_of(found->second, is_control)) {
    return Error{variable + " holds a control character, such as a closing line break; remove it"};
  }
  return trimmed(found->second);
}

Result<std::string> read_secret(const std::string& path, const Environment& /*unused*/) {
  auto text = read_text_file(path);
  if (!text) return text;
  *text = trimmed(std::move(*text));
  if (text->empty()) return Error{"the file is empty; put the secret in it"};
  if (std::ranges::any_of(*text, is_control)) return Error{"the file must hold the secret alone, on one line"};
  return text;
}

}  // namespace

Type<bool> boolean() {
  return scalar<bool>(
      {.kind = Shape::Kind::boolean, .expected = "true or false", .value_name = "BOOL"},
      [](const std::string& text, const Environment&) -> Result<bool> {
        const auto is_text = [&](const char* word) { return strcasecmp(word, text.c_str()) == 0; };
        if (std::ranges::any_of(std::array{"true", "yes", "on", "1"}, is_text)) return true;
        if (std::ranges::any_of(std::array{"false", "no", "off", "0"}, is_text)) return false;
        return Error{};
      },
      [](bool value) { return value ? "true" : "false"; });
}

Type<std::uint32_t> integer(std::uint32_t min, std::uint32_t max) {
  const Shape::Range range{.min = min, .max = max};
  return amount<std::uint32_t>(
      {.kind = Shape::Kind::integer, .expected = "a whole number", .value_name = "N", .range = range}, parse_count,
      show_count, range);
}

Type<double> number(std::uint32_t min, std::uint32_t max) {
  return scalar<double>(
      {.kind = Shape::Kind::number,
       .expected = fmt::format("a number from {} to {}", min, max),
       .value_name = "X",
       .range = Shape::Range{.min = min, .max = max}},
      [=](const std::string& text, const Environment&) -> Result<double> {
        double value = 0;
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
        if (error == std::errc{} && end == text.data() + text.size() && value >= min && value <= max) return value;
        return Error{};
      },
      [](double value) { return fmt::format("{}", value); });
}

Type<double> log_probability() {
  return scalar<double>(
      {.kind = Shape::Kind::number, .expected = "a natural logarithm of 0 or less, such as -0.5", .value_name = "X"},
      [](const std::string& text, const Environment&) -> Result<double> {
        double value = 0;
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
        if (error == std::errc{} && end == text.data() + text.size() && std::isfinite(value) && value <= 0)
          return value;
        return Error{};
      },
      [](double value) { return fmt::format("{}", value); });
}

Type<Duration> duration(Duration min, Duration max) {
  return amount<Duration, std::chrono::milliseconds>(
      {.expected = "a time such as 30s or 1h30m,",
       .value_name = "DURATION",
       .pattern = "^(0|([0-9.]+ ?[A-Za-z]+ ?)+)$"},
      parse_milliseconds, show_milliseconds,
      {.min = static_cast<std::uint64_t>(min / 1ms), .max = static_cast<std::uint64_t>(max / 1ms)});
}

Type<std::uint64_t> byte_size(std::uint64_t min_bytes, std::uint64_t max_bytes) {
  return amount<std::uint64_t>({.expected = "a size such as 16KB or 2GiB,",
                                .value_name = "SIZE",
                                .pattern = "^[0-9.]+ ?([Bb]|[KMGTkmgt]([Ii]?[Bb]|[Ii]))$"},
                               parse_bytes, show_bytes, {.min = min_bytes, .max = max_bytes});
}

Type<HostPort> host_port() {
  return scalar<HostPort>(
      {.expected = "HOST:PORT, or a port of 127.0.0.1", .value_name = "HOST:PORT"},
      [](const std::string& text, const Environment&) { return parse_host_port(text); },
      [](const HostPort& address) { return to_string(address); });
}

Result<HostPort> parse_tcp_endpoint(std::string_view text) {
  constexpr std::string_view scheme = "tcp://";
  if (!text.starts_with(scheme) || text.find(':', scheme.size()) == std::string_view::npos) {
    return Error{"write it as tcp://HOST:PORT, such as tcp://gpu1:5557"};
  }
  text.remove_prefix(scheme.size());
  if (text.starts_with('*')) return Error{"* is for the engine's side; give the engine's host, as in tcp://gpu1:5557"};
  auto address = parse_host_port(text);
  if (address && address->port == 0) return Error{"nothing can listen on port 0; give the engine's port"};
  return address;
}

Type<HostPort> tcp_endpoint() {
  return scalar<HostPort>(
      {.expected = "tcp://HOST:PORT", .value_name = "ENDPOINT"},
      [](const std::string& text, const Environment&) { return parse_tcp_endpoint(text); },
      [](const HostPort& address) { return address.port == 0 ? "" : "tcp://" + to_string(address); });
}

Type<Url> url() {
  return scalar<Url>(
      {.expected = "an http:// or https:// URL", .value_name = "URL"},
      [](const std::string& text, const Environment&) { return parse_url(text); },
      [](const Url& value) { return value.address.host.empty() ? "" : to_string(value); });
}

Type<std::string> path() {
  return scalar<std::string>(
      {.expected = "a file's path", .value_name = "FILE"},
      [](const std::string& text, const Environment&) -> Result<std::string> {
        if (std::ranges::any_of(text, is_control)) return Error{"a path cannot hold control characters"};
        return text;
      },
      as_written);
}

bool is_name(std::string_view text) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
  const bool starts_well = !text.empty() && std::isalnum(static_cast<unsigned char>(text.front())) != 0;
  return starts_well && text.size() <= name_bytes_max && std::ranges::all_of(text, is_allowed);
}

Type<std::string> name() {
  return scalar<std::string>(
      {.expected = fmt::format("up to {} ASCII letters, digits, '-', '_' and '.', starting with a letter or digit",
                               name_bytes_max),
       .value_name = "NAME"},
      [](const std::string& text, const Environment&) -> Result<std::string> {
        if (!is_name(text)) return Error{};
        return text;
      },
      as_written);
}

Type<std::string> kubernetes_name() {
  return scalar<std::string>(
      {.expected = fmt::format("up to {} lower-case letters, digits and '-'", name_bytes_max), .value_name = "NAME"},
      [](const std::string& text, const Environment&) -> Result<std::string> {
        if (is_dns_label(text)) return text;
        if (text.find_first_of("./:") == std::string::npos) return Error{};
        return Error{"give the name alone; the file's kubernetes block has keys for the namespace and the port"};
      },
      as_written);
}

Type<std::string> kubernetes_port() {
  return scalar<std::string>(
      {.expected = "a port's name, or a number from 1 to 65535", .value_name = "PORT"},
      [](const std::string& text, const Environment&) -> Result<std::string> {
        const bool is_number = text.find_first_not_of("0123456789") == std::string::npos;
        if (is_number ? !within({.min = 1, .max = 65535}, parse_count(text)) : !is_dns_label(text)) return Error{};
        return text;
      },
      as_written);
}

Type<std::string> label_key() {
  return scalar<std::string>(
      {.expected = "a label's key without a value, such as llm-d.ai/role", .value_name = "KEY"},
      [](const std::string& text, const Environment&) -> Result<std::string> {
        const auto fits = [](char c) { return c == '/' || is_name(std::string{'a', c}); };
        if (text.empty() || !std::ranges::all_of(text, fits)) return Error{};
        return text;
      },
      as_written);
}

Type<std::string> listed_model() {
  return scalar<std::string>(
      {.expected = "a model's name", .value_name = "MODEL"},
      [](const std::string& text, const Environment&) -> Result<std::string> {
        if (text.empty() || std::ranges::any_of(text, is_control)) return Error{};
        return text;
      },
      as_written);
}

Type<std::string> secret_from_variable() {
  auto type = scalar<std::string>({.expected = "the name of an environment variable", .value_name = "VARIABLE"},
                                  look_up_secret, [](const std::string&) { return ""; });
  // ${KEY} names the variable too. Filled in, it would make a name of the secret.
  type.read = [read = type.read](Node node, std::string& value, const Reading& reading) {
    if (node.text.starts_with("${") && node.text.find_first_of(":}") == node.text.size() - 1) {
      node.text = node.text.substr(2, node.text.size() - 3);
    }
    read(node, value, reading);
  };
  return type;
}

Type<std::string> secret_from_file() {
  return scalar<std::string>({.expected = "a file's path", .value_name = "FILE"}, read_secret,
                             [](const std::string&) { return ""; });
}

Type<std::string> url_path() {
  return scalar<std::string>(
      {.expected = "a path that starts with /, without escapes, wildcards or a query", .value_name = "PATH"},
      [](const std::string& text, const Environment&) -> Result<std::string> {
        if (!text.starts_with('/') || text.find_first_of("%*?#;\\ ") != std::string::npos) return Error{};
        return text;
      },
      as_written);
}

Type<IpNetwork> ip_network() {
  return scalar<IpNetwork>(
      {.expected = "an IP address, or a network such as 10.0.0.0/8", .value_name = "CIDR"},
      [](const std::string& text, const Environment&) -> Result<IpNetwork> {
        if (const auto network = parse_ip_network(text)) return *network;
        return Error{};
      },
      [](const IpNetwork&) { return std::string(); });
}

Type<std::size_t> index_in(std::span<const std::string_view> names) {
  const std::vector<std::string> choices(names.begin(), names.end());
  return scalar<std::size_t>(
      {.expected = fmt::format("one of {}", fmt::join(choices, ", ")), .value_name = "NAME", .choices = choices},
      [choices](const std::string& text, const Environment&) -> Result<std::size_t> {
        const auto found = std::ranges::find(choices, text);
        if (found == choices.end()) return Error{};
        return static_cast<std::size_t>(found - choices.begin());
      },
      [choices](std::size_t index) { return choices.at(index); });
}

}  // namespace warmroute::config
