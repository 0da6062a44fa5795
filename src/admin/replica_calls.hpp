#pragma once

#include <string>
#include <string_view>

#include "net/head.hpp"
#include "runtime/kept/kept.hpp"

namespace warmroute::admin {

struct JsonReply {
  unsigned status = 200;
  std::string body;
};

bool is_replica_call(std::string_view path);

// Shows, adds, registers, drains, resumes or removes a replica. The caller has checked the request's token.
JsonReply replica_call(const net::Head& request, std::string_view body, runtime::Runtime& runtime,
                       runtime::Roster& roster, runtime::Kept& kept);

}  // namespace warmroute::admin
