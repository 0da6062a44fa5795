#include "config/text_file.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

namespace warmroute::config {

Result<std::string> read_small_file(const std::string& path) {
  constexpr std::size_t file_bytes_max = std::size_t{4} << 20U;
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
  return bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
}

Result<std::string> read_text_file(const std::string& path) {
  auto text = read_small_file(path);
  if (!text || text->find('\0') == std::string::npos) return text;
  return Error{"the file holds NUL characters, as UTF-16 does; save it as UTF-8"};
}

}  // namespace warmroute::config
