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
constexpr auto batch_file_keys = std::to_array<std::string_view>({"output_file_id", "error_file_id"});
constexpr std::size_t job_segments_max = 8;

class JobCall final : public StoredCall {
 public:
  JobCall(const Context& context, Hash named, bool is_batch = false)
      : StoredCall(context, {}, {.reads_reply = is_batch || context.request.method == "POST"},
                   {.thing = "job or file", .remedy = "Make it again"}) {
    named_ = named;
    if (is_batch) more_id_keys_ = batch_file_keys;
  }

  Fingerprint fingerprint(prompt::Reader& reader, std::string_view body) override {
    constexpr std::array<std::string_view, 1> file_key{"input_file_id"};
    prompt::JsonTree tree;
    if (named_ == 0 && tree.parse(body, file_key) && !tree[file_key[0]].empty())
      named_ = hash_bytes(tree[file_key[0]].text);
    return Call::fingerprint(reader, body);
  }

  std::unique_ptr<ReplyEditor> edit_reply(const net::Head& reply, const pool::Lease* lease) override {
    return dialect().reads_reply ? StoredCall::edit_reply(reply, lease) : nullptr;
  }
};

}  // namespace

std::unique_ptr<Call> jobs_call(const Call::Context& context) {
  std::string_view rest = bare_path(context.request);
  if (const std::string_view kind = take_segment(rest); std::ranges::count(job_kinds, kind) > 0) {
    std::string_view id;
    while (!rest.empty() && (id.empty() || id == "sync" || id == "generations")) id = take_segment(rest);
    const bool names_none = id.empty() || id == "sync" || id == "generations";
    // A list would show a tenant what others have made, so for a tenant it names what nobody has.
    const bool may_name_none = context.request.method == "POST" || context.caller.tenant == nullptr;
    return std::make_unique<JobCall>(context, names_none && may_name_none ? 0 : hash_bytes(percent_decoded(id)),
                                     kind == "batches");
  }
  if (!is_allowed_path(context.request.path(), context.snapshot.settings->allow_paths)) return nullptr;
  for (std::size_t count = 0; count < job_segments_max && !rest.empty(); ++count) {
    const Hash id = hash_bytes(take_segment(rest));
    if (context.runtime.owners().find(id)) return std::make_unique<JobCall>(context, id);
  }
  return std::make_unique<JobCall>(context, 0);
}

}  // namespace warmroute::apis
