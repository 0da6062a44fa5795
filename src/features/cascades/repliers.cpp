#include "features/cascades/repliers.hpp"

#include <algorithm>

namespace warmroute::features {

HeldReply::HeldReply(net::Replier& client, net::ByteBudget* budget)
    : client_(client), request_(client.request()), body_{.claim = net::ByteBudget::Claim(budget)} {
  const net::Fields& given = client.request().fields;
  request_.fields.clear();
  for (std::size_t index = 0; index < given.size(); ++index) {
    const auto field = given[index];
    if (!net::equals_ignoring_case(field.name, "accept-encoding")) request_.fields.add(field.name, field.value);
  }
  request_.fields.add("Accept-Encoding", "identity");
}

void HeldReply::begin_reply(unsigned status, std::string_view /*reason*/, std::string_view fields,
                            std::optional<std::uint64_t> /*length*/) {
  status_ = status;
  fields_ = fields;
}

bool HeldReply::write_now(std::string_view piece) {
  began_ = true;
  const std::size_t bytes = body_.bytes.size() + piece.size();
  too_large_ = too_large_ || bytes > bytes_max || !body_.claim.grow_to(bytes);
  if (!too_large_ && !piece.empty()) body_.bytes.append(piece);
  return !too_large_;
}

Task<net::Status> HeldReply::write(std::string_view piece) {
  if (!write_now(piece)) co_return net::Fault::body_too_large;
  co_return net::Status();
}

Task<net::Status> HeldReply::write_last(std::string_view piece) {
  whole_ = write_now(piece);
  co_return net::Status();
}

void HeldReply::on_hangup(std::function<void()> callback) {
  if (!callback) {
    client_.on_hangup(nullptr);
    return;
  }
  client_.on_hangup([this, callback = std::move(callback)] {
    client_left_ = true;
    callback();
  });
}

bool HeldReply::carries_events() const {
  const auto start = body().find_first_not_of(" \t\r\n");
  return start != std::string_view::npos && body()[start] != '{';
}

}  // namespace warmroute::features
