#include "features/capture/capture.hpp"

#include <fmt/core.h>

#include "wire/json_text.hpp"

namespace warmroute::features {

Task<> capture(const Request& request) {
  runtime::Capture& capture = request.worker.runtime().capture();
  if (request.body.bytes().size() > runtime::Capture::body_bytes_max) co_return capture.add("");
  const auto add_line = [&] {
    prompt::EditedBody body(request.body.bytes(), {});
    // The real salt is a secret. A name keeps the caches apart as well.
    if (const config::Tenant* tenant = request.caller.tenant)
      body.set_member("cache_salt",
                      wire::json_string(tenant->cache_group.empty() ? tenant->name : "group " + tenant->cache_group));
    const auto now = std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now().time_since_epoch());
    const std::string_view text = body.text();
    std::string line =
        fmt::format(R"({{"timestamp":{},"body":{}}})", now.count(), text.substr(std::min(text.find('{'), text.size())));
    std::ranges::replace_if(line, [](char c) { return c == '\n' || c == '\r'; }, ' ');
    capture.add(line);
    return true;
  };
  co_await request.body.read(add_line);
}

}  // namespace warmroute::features
