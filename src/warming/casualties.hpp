#pragma once

#include <algorithm>
#include <vector>

#include "base/hash.hpp"
#include "base/time.hpp"

namespace warmroute::warming {

// The engines that broke, or may have broken, while they had a warming request. A `subject` names that request, and a
// replica is known by its key.
class Casualties {
 public:
  static constexpr std::size_t allowed = 2;  // for one request

  // An engine that answers with an error may be dying of it, or not. That is `certain` only once it falls.
  void note(Hash subject, Hash replica, bool certain, Time now) {
    all_.push_back({.subject = subject, .replica = replica, .at = now, .certain = certain});
  }

  void replica_fell(Hash replica) {
    for (Casualty& each : all_) {
      if (each.replica != replica) continue;
      each.certain = true;
      each.watched = false;
    }
  }

  // A replica that serves the request had broken of something else. What others serve says nothing of this one.
  void acquit(Hash subject, Hash replica) {
    std::erase_if(all_, [&](const Casualty& each) { return each.subject == subject && each.replica == replica; });
  }

  void forget_if(const auto& is_gone) {
    std::erase_if(all_, [&](const Casualty& each) { return is_gone(each.subject); });
  }

  void age(Time now) {
    for (Casualty& each : all_) {
      each.watched = each.watched && now < each.at + watching_time;
      each.lapsed = each.certain ? now > each.at + memory && !is_barred(each.subject) : !each.watched;
    }
    std::erase_if(all_, [](const Casualty& each) { return each.lapsed; });
  }

  [[nodiscard]] bool is_barred(Hash subject) const {
    return count([&](const Casualty& each) { return each.subject == subject && each.certain; }) >= allowed;
  }

  [[nodiscard]] std::size_t of(Hash subject) const {
    return count([&](const Casualty& each) { return each.subject == subject; });
  }

  // A second try on an engine that is still dying would count it twice.
  [[nodiscard]] bool is_watching(Hash subject, Hash replica) const {
    return count([&](const Casualty& each) {
             return each.subject == subject && each.replica == replica && each.watched;
           }) > 0;
  }

  [[nodiscard]] std::vector<Hash> barred() const {
    std::vector<Hash> subjects;
    for (const Casualty& each : all_) {
      if (is_barred(each.subject) && std::ranges::count(subjects, each.subject) == 0) subjects.push_back(each.subject);
    }
    return subjects;
  }

 private:
  static constexpr Duration watching_time = 15s;
  static constexpr Duration memory = 1h;

  struct Casualty {
    Hash subject = 0;
    Hash replica = 0;
    Time at;
    bool certain = false;
    bool watched = true;
    bool lapsed = false;
  };

  template <class Matches>
  [[nodiscard]] std::size_t count(Matches matches) const {
    return static_cast<std::size_t>(std::ranges::count_if(all_, matches));
  }

  std::vector<Casualty> all_;
};

}  // namespace warmroute::warming
