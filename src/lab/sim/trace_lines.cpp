#include "lab/sim/trace_lines.hpp"

#include <limits>
#include "lab/sim/nginx_log.hpp"

namespace warmroute::sim {

Result<std::string_view> TraceLines::next() {
  while (!file_.eof()) {
    if (const auto read = read_line(); !read) return read.error();
    const std::size_t size = line_.size();
    line_.append(padding_bytes, ' ');
    std::string_view text(line_.data(), size);
    if (text.starts_with("\x1f\x8b")) return Error{"this is compressed; unpack it with gunzip"};
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    NginxLine logged = read_nginx_line(text);
    if (logged.kind != NginxLine::Kind::other && text.find('\r') < text.find_last_not_of(" \t\r"))
      return Error{"the lines end in CR alone; save the log with LF or CRLF"};
    if (logged.kind == NginxLine::Kind::lost_body) ++lost_bodies_;
    if (logged.kind == NginxLine::Kind::request) {
      line_ = std::move(logged.json.append(padding_bytes, ' '));
      return std::string_view(line_.data(), line_.size() - padding_bytes);
    }
    if (logged.kind != NginxLine::Kind::other) continue;
    if (text.starts_with('[')) return Error{"this is a JSON array; write one object on each line, as jq -c '.[]' does"};
    if (text.find_first_not_of(" \t\r\x1a") != std::string_view::npos) return text;
  }
  return std::string_view();
}

std::string TraceLines::note() const {
  if (lost_bodies_ == 0) return "";
  return std::to_string(lost_bodies_) +
         " POST requests have no body in the log; nginx logs only those that fit client_body_buffer_size";
}

void TraceLines::seek(std::uint64_t offset) {
  file_.clear();
  file_.seekg(static_cast<std::streamoff>(offset));
  next_offset_ = offset;
}

Result<> TraceLines::read_line() {
  ++number_;
  offset_ = next_offset_;
  line_.clear();
  for (;;) {
    file_.getline(piece_.data(), std::ssize(piece_));
    const auto count = static_cast<std::size_t>(file_.gcount());
    unreadable_ = file_.bad() || (count == 0 && !file_.eof());
    if (unreadable_) return Error{"cannot be read; name a regular file"};
    next_offset_ += count;
    line_.append(piece_.data(), file_.good() ? count - 1 : count);
    if (file_.good() || file_.eof()) return {};
    file_.clear();
    if (line_.size() > line_bytes_max_) {
      next_offset_ +=
          static_cast<std::uint64_t>(file_.ignore(std::numeric_limits<std::streamsize>::max(), '\n').gcount());
      return Error{"the line is longer than " + std::to_string(line_bytes_max_ >> 20U) +
                   " MiB; write one request on each line"};
    }
  }
}

}  // namespace warmroute::sim
