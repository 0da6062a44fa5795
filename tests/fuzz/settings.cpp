#include "config/load.hpp"
#include "target.hpp"

void fuzz(std::string_view input) {
  // A setting that names a file would have the loader open whatever path the fuzzer made up.
  if (input.find("_file") != std::string_view::npos) return;
  const auto settings = warmroute::config::load({.file = as_file(input), .environment = {{"KEY", "secret"}}});
  require(settings || !settings.error().message.empty());
}
