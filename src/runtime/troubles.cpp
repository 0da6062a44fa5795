#include "runtime/troubles.hpp"

#include <algorithm>

namespace warmroute::runtime {

void Troubles::add(Trouble trouble) {
  const bool is_refusal = trouble.status / 100 == 4 && trouble.status != 429;
  const std::scoped_lock lock(mutex_);
  auto& kept = is_refusal ? refusals_ : failures_;
  if (kept.size() == (is_refusal ? refusals_max : failures_max)) kept.pop_back();
  kept.push_front(std::move(trouble));
}

std::vector<Trouble> Troubles::latest(std::size_t count, const std::function<bool(const Trouble&)>& is_wanted) const {
  std::vector<Trouble> found;
  const std::scoped_lock lock(mutex_);
  for (const auto* kept : {&failures_, &refusals_}) {
    const std::size_t end = found.size() + count;
    for (auto each = kept->begin(); each != kept->end() && found.size() < end; ++each) {
      if (is_wanted(*each)) found.push_back(*each);
    }
  }
  std::ranges::sort(found, std::greater(), &Trouble::ended_at);
  found.resize(std::min(found.size(), count));
  return found;
}

}  // namespace warmroute::runtime
