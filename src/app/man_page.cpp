#include "app/man_page.hpp"

#include <fmt/core.h>

#include "base/version.hpp"

namespace warmroute::app {
namespace {

constexpr std::string_view man_head = R"(.nr HY 0
.nh
.ad l
.SH NAME
warmroute \- prefix-aware gateway for self-hosted LLMs
.SH SYNOPSIS
.B warmroute
.I COMMAND
.RI [ OPTION ...]
.br
.B warmroute
.BR \-\-help " | " \-\-version
.SH DESCRIPTION
warmroute stands in front of several vLLM, SGLang or llama.cpp replicas.
It sends each request where its prompt is already in the KV cache, unless waiting there would cost more than computing it again.
Applications change only their base URL.
.SH COMMANDS
)";

constexpr std::string_view man_foot = R"(.SH ENVIRONMENT
Flags beat the variables named beside them, which beat the settings file.
.B WARMROUTE_ADMIN_TOKEN
holds the admin port's token, for the gateway and for the commands that call it.
.SH SIGNALS
SIGHUP reloads the settings.
SIGTERM lets open requests end, and then stops the gateway.
.SH EXIT STATUS
0 on success, 1 on a failure, and 2 for wrong usage or settings.
.SH SEE ALSO
The manual is installed in
.IR share/doc/warmroute .
)";

std::string roff(std::string_view text) {
  std::string escaped = "\\&";  // or a first dot would make the line a request
  for (const char c : text) {
    switch (c) {
      case '\\': escaped += "\\e"; break;
      case '-': escaped += "\\-"; break;
      case '\n': escaped += "\n\\&"; break;
      default: escaped += c;
    }
  }
  return escaped;
}

std::string man_entry(const Option& option) {
  const std::string flag = option.flag();
  const bool both = option.is_positional() && !flag.empty();
  return fmt::format(".TP\n{}\\fB{}\\fR{}\\fI{}\\fR\n{}{}.{}\n",
                     both ? "\\fI" + roff(option.value_name) + "\\fR, " : "", roff(flag), flag.empty() ? "" : " ",
                     roff(option.value_name), roff(option.help), option.repeatable ? "; may be repeated" : "",
                     option.default_text.empty() ? "" : " Default: " + roff(option.default_text) + ".");
}

}  // namespace

std::string man_page(std::span<const Command> commands) {
  std::string page = fmt::format(".TH WARMROUTE 1 \"\" \"warmroute {}\" \"User Commands\"\n{}", version(), man_head);
  for (const Command& command : commands) {
    page += fmt::format(".SS warmroute {}\n{}.\n.PP\n.RS 4\n.EX\n{}\n.EE\n.RE\n", command.name, roff(command.summary),
                        roff(command.example));
    for (const Option& option : command.options) page += man_entry(option);
  }
  return page.append(man_foot);
}

}  // namespace warmroute::app
