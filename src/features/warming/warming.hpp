#pragma once

#include <span>

#include "request/request.hpp"

namespace warmroute::features {

// After admission: gives the pool's warming the text of a prefix that it wants, with the edits that a repeat needs.
inline void offer_for_warming(const Request& request, std::span<const prompt::Splice> edits) {
  const pool::Lease& lease = request.lease();
  const bool has_failed_elsewhere = request.report.record.attempts > 0;
  if (!lease.wanted_prefix() || has_failed_elsewhere || request.body.bytes().size() > pool::Warming::sample_bytes_max)
    return;
  prompt::EditedBody body(request.body.bytes(), edits);
  lease.pool().warming.offer(request.call->route().api, body.text(), *lease.wanted_prefix(), lease.ticket());
}

}  // namespace warmroute::features
