#include "config/text_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/locale/encoding_utf.hpp>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace warmroute::config {
namespace {

constexpr std::size_t file_bytes_max = std::size_t{4} << 20U;

Result<std::string> read_bytes(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return Error{"this is a directory; name the file itself"};

  std::ifstream file(path, std::ios::binary);
  std::string bytes(file_bytes_max + 1, '\0');
  if (file) file.read(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  if (!file.is_open() || file.bad()) return Error{"cannot read the file: " + std::generic_category().message(errno)};
  bytes.resize(static_cast<std::size_t>(file.gcount()));
  if (bytes.size() > file_bytes_max) {
    return Error{fmt::format("the file is over {} MiB, too large for settings", file_bytes_max >> 20U)};
  }
  return bytes;
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::u16string units;
  for (std::size_t i = 0; i + 1 < bytes.size(); i += 2) {
    const unsigned high = static_cast<unsigned char>(bytes[big_endian ? i : i + 1]);
    const unsigned low = static_cast<unsigned char>(bytes[big_endian ? i + 1 : i]);
    units += static_cast<char16_t>((high << 8U) | low);
  }
  return boost::locale::conv::utf_to_utf<char>(units);
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.starts_with("\xEF\xBB\xBF")) return std::string(bytes.substr(3));
  if (bytes.starts_with("\xFF\xFE")) return from_utf16(bytes.substr(2), /*big_endian=*/false);
  if (bytes.starts_with("\xFE\xFF")) return from_utf16(bytes.substr(2), /*big_endian=*/true);
  return std::string(bytes);
}

}  // namespace

Result<std::string> read_text_file(const std::string& path) {
  const auto bytes = read_bytes(path);
  if (!bytes) return bytes.error();

  auto text = to_utf8(*bytes);
  if (text.find('\0') != std::string::npos) return Error{"the file holds NUL characters; save it as UTF-8 text"};
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  std::erase(text, '\r');
  return text;
}

}  // namespace warmroute::config
