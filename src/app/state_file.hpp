#pragma once

#include <string>

#include "runtime/runtime.hpp"

// The index on disk. Trouble is logged and never stops the gateway, which can always learn them again.
namespace warmroute::app {

// Before any request or probe.
void restore_state(const runtime::Runtime& runtime);
// It waits for the disk, so not on a loop.
void save_state(const runtime::Runtime& runtime);

}  // namespace warmroute::app
