#pragma once

#include <memory>
#include <string>
#include <vector>

#include "request/request.hpp"

namespace warmroute::pipeline {

// What the two legs of one attempt are told, so that their engines find each other.
struct Handshake {
  std::string id;  // new for each attempt
  std::vector<prompt::Member> for_prefill;
  std::vector<prompt::Member> for_decode;
  std::string fields;        // header lines for both
  bool is_together = false;  // else the decode leg lacks what the prefill's reply will say
  bool is_in_rooms = false;
  std::shared_ptr<const wire::Connector> connector;  // that it was made for; null if that is not known yet
};

// The request has its decode replica. `batch` is as in features::TransferTerms.
Handshake make_handshake(Request& request, const pool::Backend& prefiller, std::size_t batch);

// On a prefill replica's host.
HostPort bootstrap_address(const pool::Backend& prefiller);

}  // namespace warmroute::pipeline
