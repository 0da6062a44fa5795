#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace warmroute::bench {

// A blocking loopback connection. Every failure, the peer's closing included, throws.
class Connection {
 public:
  static Connection to(std::uint16_t port);
  static Connection accept(int listener);

  Connection(Connection&& other) noexcept;
  Connection(const Connection&) = delete;
  Connection& operator=(Connection&&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Sends the parts with one system call.
  void write(std::initializer_list<std::string_view> parts) const;
  std::string read_through(std::string_view end);
  void skip(std::size_t bytes);

  [[nodiscard]] std::size_t reads() const { return reads_; }

 private:
  explicit Connection(int descriptor);
  std::string_view receive();

  int descriptor_;
  std::vector<char> buffer_;
  std::string unread_;
  std::size_t reads_ = 0;
};

int listen_on(std::uint16_t port);

// `name` is in lower case. A missing header reads as empty, or as 0.
std::string_view header(std::string_view head, std::string_view name);
std::size_t number_header(std::string_view head, std::string_view name);

}  // namespace warmroute::bench
