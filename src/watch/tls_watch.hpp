#pragma once

#include "net/task.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::watch {

// Keeps the certificates of both sides in step with their files and settings.
net::Task<> watch_tls_files(runtime::Runtime& runtime);

}  // namespace warmroute::watch
