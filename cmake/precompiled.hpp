// What most sources spend their compile time on. Only the sanitizer builds precompile it, so the release build still
// proves that each file includes what it uses.

#include <fmt/format.h>

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>
#include <chrono>
#include <cmath>
#include <coroutine>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <set>
#include <unordered_map>
#include <variant>

#if __has_include(<gmock/gmock.h>)
#include <gmock/gmock.h>
#endif
