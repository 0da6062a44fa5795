#include "features/resume/transcript.hpp"
#include "target.hpp"
#include "wire/kv_transfer.hpp"

using namespace warmroute;

void fuzz(std::string_view input) {
  wire::without_transfer(input, 1);
  const auto connector = wire::read_prefill_reply(input).connector;
  if (connector && connector->kind == wire::Connector::Kind::push) wire::decode_params(*connector, "id");
  wire::read_mooncake_engines(input, {.host = "host", .port = 1}, 0);

  for (const auto api : {prompt::Api::chat, prompt::Api::completions, prompt::Api::messages}) {
    for (const auto method : {features::ResumeMethod::ids, features::ResumeMethod::replay}) {
      features::Transcript transcript(api, method);
      transcript.pass(input.substr(0, input.size() / 2), /*last=*/false);
      if (!transcript.can_resume()) continue;
      require(transcript.last_ids_json().size() <= transcript.ids_json().size());
      transcript.begin_next();
      transcript.pass(input, /*last=*/true);
    }
  }
}
