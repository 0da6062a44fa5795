#pragma once

#include "request/request.hpp"

namespace warmroute::features {

bool names_known_alias(const Request& request);
[[nodiscard]] inline bool names_alias(const Request& request) {
  return !request.snapshot->aliases.empty() && names_known_alias(request);
}

// Gives a request for an alias its conversation's version, and another one when that cannot serve it.
class VersionChoice final : public Fallback {
 public:
  VersionChoice(Request& request, Placer& placer);

  // Sets the body's model. Null if the request has failed.
  Task<pool::Pool*> choose();

  [[nodiscard]] bool has_next() const override { return tried_ < versions_.size(); }
  Task<bool> place_next() override;

  // Once, as the request ends.
  void count() const;

 private:
  Task<> order_versions();
  Task<apis::PoolChoice> take_next();
  Task<bool> set_model(std::string_view model);
  [[nodiscard]] apis::PoolChoice pool_of(const runtime::Version& version) const;
  void count_failure(const runtime::Version& version) const;
  void label_reply();

  Request& request_;
  Placer& placer_;
  const prompt::Splices given_edits_;
  const std::string name_;
  const std::shared_ptr<const runtime::Snapshot> snapshot_;  // has the versions
  const runtime::Alias& alias_;
  std::vector<const runtime::Version*> versions_;
  std::size_t tried_ = 0;
  const runtime::Version* taken_ = nullptr;
  bool is_new_ = false;
};

}  // namespace warmroute::features
