// Jobs and files, which are polled and fetched where they were made.

#include <algorithm>

#include "apis/apis.hpp"
#include "apis/control_paths.hpp"
#include "apis/stored.hpp"
#include "base/percent.hpp"
#include "prompt/json_tree.hpp"

namespace warmroute::apis {
namespace {

// Their second segment is an id. On any other path that is opened, an id is what a reply has once called one.
constexpr auto job_kinds = std::to_array<std::string_view>({"batches", "files", "meshes", "videos"});
constexpr std::size_t job_segments_max = 8;

class JobCall final : public StoredCall {
 public:
  JobCall(const Context& context, Hash named)
      : StoredCall(context, {}, {.reads_reply = context.request.method == "POST"},
                   {.thing = "job or file", .remedy = "Make it again"}) {
    named_ = named;
  }

  Fingerprint fingerprint(prompt::Reader& reader, std::string_view body) override {
    constexpr std::array<std::string_view, 1> file_key{"input_file_id"};
    prompt::JsonTree tree;
    if (named_ == 0 && tree.parse(body, file_key) && !tree[file_key[0]].empty())
      named_ = hash_bytes(tree[file_key[0]].text);
    return Call::fingerprint(reader, body);
  }

  std::unique_ptr<ReplyEditor> edit_reply(const net::Head& reply, const pool::Lease* lease) override {
    return request().method == "POST" ? StoredCall::edit_reply(reply, lease) : nullptr;
  }
};

}  // namespace

std::unique_ptr<Call> jobs_call(const Call::Context& context) {
  std::string_view rest = bare_path(context.request);
  if (std::ranges::count(job_kinds, take_segment(rest)) > 0) {
    const std::string_view id = take_segment(rest);
    const bool is_action = id == "sync" || id == "generations";
    return std::make_unique<JobCall>(context, id.empty() || is_action ? 0 : hash_bytes(percent_decoded(id)));
  }
  if (!is_allowed_path(context.request.path(), context.snapshot.settings->allow_paths)) return nullptr;
  for (std::size_t count = 0; count < job_segments_max && !rest.empty(); ++count) {
    const Hash id = hash_bytes(take_segment(rest));
    if (context.runtime.owners().find(id)) return std::make_unique<JobCall>(context, id);
  }
  return std::make_unique<JobCall>(context, 0);
}

}  // namespace warmroute::apis
