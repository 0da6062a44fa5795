#pragma once

#include <boost/intrusive/list_hook.hpp>
#include <optional>
#include <string>
#include <vector>

#include "extproc/addresses.hpp"
#include "extproc/envoy_client.hpp"
#include "proxy/admission.hpp"

namespace warmroute::extproc {

inline constexpr std::string_view process_method = "/envoy.service.ext_proc.v3.ExternalProcessor/Process";

// One request that Envoy shows us. It passes through the proxy's own phases, except that Envoy does the connecting.
// A phase that returns false has settled the outcome.
class Pick : public boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  Pick(proxy::Worker& worker, Addresses& addresses, Channel& channel);

  net::Task<> run();
  // Ends the request with an error, because the gateway is stopping.
  void cut_off() { request_.cut_off(); }

 private:
  net::Task<bool> read();
  bool refuse_unread(net::Fault fault);
  bool screen();
  bool read_prompt();
  net::Task<bool> admit();
  runtime::Pool* choose_pool();
  net::Task<std::optional<net::Fault>> resolve_destination();
  net::Task<bool> find_destination();
  net::Task<> forward();
  bool is_other_models(const std::string& served);
  void follow_envoy_to(const std::string& served);

  Addresses& addresses_;
  Channel& channel_;
  EnvoyClient envoy_;
  proxy::Request request_;
  proxy::Admission admission_{request_};
  runtime::Pool* pool_ = nullptr;  // in the request's snapshot
  std::vector<Block> blocks_;      // until Envoy has said where the prompt went
  std::string destination_;
};

}  // namespace warmroute::extproc
