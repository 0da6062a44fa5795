#include "prompt/edited_body.hpp"

#include <algorithm>

#include "prompt/json_tree.hpp"
#include "prompt/reader.hpp"

namespace warmroute::prompt {
namespace {

void append_range(std::vector<std::string_view>& out, std::span<const std::string_view> pieces, std::size_t from,
                  std::size_t to) {
  std::size_t start = 0;
  for (const std::string_view piece : pieces) {
    const std::size_t first = std::max(from, start);
    const std::size_t last = std::min(to, start + piece.size());
    if (first < last) out.push_back(piece.substr(first - start, last - first));
    start += piece.size();
  }
}

}  // namespace

std::vector<std::string_view> pieces_of(std::string_view body, std::span<const Splice> splices) {
  std::vector<std::string_view> pieces{body};
  for (const Splice& splice : splices) {
    std::vector<std::string_view> next;
    append_range(next, pieces, 0, splice.offset);
    next.emplace_back(splice.text);
    append_range(next, pieces, splice.offset + splice.replaced_bytes, std::string_view::npos);
    pieces = std::move(next);
  }
  return pieces;
}

std::size_t size_of(std::string_view body, std::span<const Splice> splices) {
  std::size_t bytes = body.size();
  for (const Splice& splice : splices) bytes = bytes - splice.replaced_bytes + splice.text.size();
  return bytes;
}

std::string_view EditedBody::text() {
  if (splices_.empty()) return body_;
  if (copy_.empty()) {
    copy_.reserve(size_of(body_, splices_) + padding_bytes);
    for (const std::string_view piece : pieces_of(body_, splices_)) copy_ += piece;
    copy_.append(padding_bytes, '\0');
  }
  return {copy_.data(), copy_.size() - padding_bytes};
}

bool EditedBody::set_members(std::span<const Member> members) {
  std::vector<std::string_view> wanted(members.size());
  std::ranges::transform(members, wanted.begin(), &Member::key);
  std::vector<std::string_view> found(members.size());
  const std::string_view body = text();
  if (!JsonTree().locate(body, wanted, found)) return false;
  Splices edits;
  std::string added;
  for (std::size_t index = 0; index < members.size(); ++index) {
    const Member& member = members[index];
    if (!found[index].empty()) {
      edits.push_back(replacing(found[index], body, member.json));
    } else if (!member.only_if_present) {
      added.append(added.empty() ? "\"" : ",\"").append(member.key).append("\":").append(member.json);
    }
  }
  if (!added.empty()) edits.push_back(appending_member(body, body, added));
  // From the end, so that none moves the place of the next.
  std::ranges::sort(edits, std::greater(), &Splice::offset);
  for (Splice& each : edits) edit(std::move(each));
  return true;
}

void EditedBody::edit(std::optional<Splice> splice) {
  if (!splice) return;
  splices_.push_back(std::move(*splice));
  copy_.clear();
}

}  // namespace warmroute::prompt
