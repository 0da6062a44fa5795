#pragma once

#include <cstddef>

namespace warmroute {

// Starts to load memory that will soon be needed. Between requests, the kernel's work empties the processor's caches.
[[gnu::always_inline]] inline void prefetch(const void* start, std::size_t bytes) {
  constexpr std::size_t line_bytes = 64;
  if (bytes == 0) return;
  const auto* first = static_cast<const char*>(start);
  for (std::size_t offset = 0; offset < bytes; offset += line_bytes) __builtin_prefetch(first + offset);
  __builtin_prefetch(first + bytes - 1);
}

}  // namespace warmroute
