#pragma once

#include "runtime/kept/drains.hpp"
#include "runtime/kept/registrations.hpp"
#include "runtime/kept/use_book.hpp"

namespace warmroute::runtime {

// What a gateway keeps across restarts and shares with others: the records, and what they stand for.
struct Kept {
  // `run` names this process among all that there have been.
  Kept(Runtime& runtime, Roster& roster, const std::string& run)
      : use(runtime, records, run), drains(runtime, records, run), registrations(runtime, roster, records) {}

  Records records;
  UseBook use;
  Drains drains;
  Registrations registrations;
};

}  // namespace warmroute::runtime
