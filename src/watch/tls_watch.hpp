#pragma once

#include "base/task.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::watch {

// Keeps the certificates of both sides in step with their files and settings.
Task<> watch_tls_files(runtime::Runtime& runtime);

}  // namespace warmroute::watch
