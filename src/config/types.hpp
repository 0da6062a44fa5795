#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/address.hpp"
#include "base/ip_network.hpp"
#include "base/time.hpp"
#include "config/schema.hpp"

namespace warmroute::config {

Type<bool> boolean();
Type<std::uint32_t> integer(std::uint32_t min, std::uint32_t max);
Type<double> number(std::uint32_t min, std::uint32_t max);
Type<double> log_probability();
Type<Duration> duration(Duration min, Duration max);                              // 250ms, 30s, 1h30m
Type<std::uint64_t> byte_size(std::uint64_t min_bytes, std::uint64_t max_bytes);  // 512B, 16KB, 64MiB, 2Gi
Type<HostPort> host_port();
Type<HostPort> tcp_endpoint();  // tcp://HOST:PORT, to connect to
Result<HostPort> parse_tcp_endpoint(std::string_view text);
Type<Url> url();
Type<IpNetwork> ip_network();
Type<std::string> path();

// Safe in a header, a metric's label and a URL's path.
Type<std::string> name();
bool is_name(std::string_view text);

// Of a Service or a namespace.
Type<std::string> kubernetes_name();
Type<std::string> kubernetes_port();  // its name or number
Type<std::string> label_key();

// A model's name as its engine lists it.
Type<std::string> listed_model();

// Written as the name of an environment variable, and read as its value.
Type<std::string> secret_from_variable();
// Written as a file's path, and read as its one line.
Type<std::string> secret_from_file();

Type<std::string> url_path();  // /like/this

// The position of one of `names`.
Type<std::size_t> index_in(std::span<const std::string_view> names);

// `names` are in the order of the enumeration.
template <class Enum>
Type<Enum> choice(std::span<const std::string_view> names) {
  const auto index = index_in(names);
  return {.shape = index.shape,
          .read =
              [index](const Node& node, Enum& value, const Reading& reading) {
                auto position = static_cast<std::size_t>(value);
                index.read(node, position, reading);
                value = static_cast<Enum>(position);
              },
          .show = [index](Enum value) { return index.show(static_cast<std::size_t>(value)); }};
}

}  // namespace warmroute::config
