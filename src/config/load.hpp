#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "config/settings.hpp"

namespace warmroute::config {

using Environment = std::map<std::string, std::string>;

// Names the file when no flag does.
inline constexpr const char* file_variable = "WARMROUTE_CONFIG";

// Holds the admin token when no setting names another source.
inline constexpr const char* admin_token_variable = "WARMROUTE_ADMIN_TOKEN";

// For the commands that call an admin port with TLS.
inline constexpr const char* admin_ca_variable = "WARMROUTE_ADMIN_CA_FILE";

// Where settings come from. Keep it to load them again.
struct Sources {
  std::string file;                                       // empty for none
  std::map<std::string, std::vector<std::string>> flags;  // "--threads" -> {"4"}
  Environment environment;
};

Environment process_environment();

// Reads the file afresh. Flags beat variables, which beat the file. The error lists every mistake, one a line, each
// starting with its place.
Result<Settings> load(const Sources& sources);

// WARMROUTE_* variables that are ignored and look like a misspelling.
std::vector<std::string> warnings(const Sources& sources);

}  // namespace warmroute::config
