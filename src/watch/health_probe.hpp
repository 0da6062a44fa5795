#pragma once

#include "engines/kind.hpp"
#include "watch/prober.hpp"

namespace warmroute::watch {

inline bool lacks_route(const Prober::Answer& answer) {
  return answer && (answer->status == 404 || answer->status == 405);
}

// Asks for a replica's health in the cheapest way that its kind of engine has.
class HealthProbe {
 public:
  // `stalled` says that it has requests and shows no progress.
  Task<Prober::Answer> ask(Prober& prober, const engines::Kind& kind, bool stalled);

  // That the last answer is to.
  [[nodiscard]] std::string_view path() const { return path_; }

 private:
  const engines::Kind* kind_ = nullptr;
  std::size_t missing_paths_ = 0;
  std::uint64_t lost_connections_ = 0;
  std::string_view path_;
  bool was_stalled_ = false;
  bool was_unready_ = false;
};

}  // namespace warmroute::watch
