#include "pipeline/event_gate.hpp"

#include <algorithm>

#include "wire/sse.hpp"

namespace warmroute::pipeline {
namespace {

constexpr std::size_t kept_capacity_max = 1024;
constexpr std::size_t boundary_bytes_max = 4;

}  // namespace

std::size_t EventGate::events_end(std::string_view bytes) const {
  if (!in_lines_) return wire::complete_events_end(bytes);
  const std::size_t last = bytes.rfind('\n');
  return last == std::string_view::npos ? 0 : last + 1;
}

std::string_view EventGate::pass(std::string_view piece) {
  settle();
  if (piece.empty()) return {};
  if (buffer_.empty()) {
    const auto end = events_end(piece);
    buffer_.assign(piece.substr(end));
    return piece.substr(0, end);
  }
  // What was held has no boundary in it, so only its last bytes can be part of one.
  const auto searched = buffer_.size() - std::min(buffer_.size(), boundary_bytes_max);
  const auto end = events_end(std::string_view(buffer_.append(piece)).substr(searched));
  if (end > 0) passed_bytes_ = searched + end;
  return std::string_view(buffer_).substr(0, passed_bytes_);
}

bool EventGate::settle() {
  if (passed_bytes_ == 0) return false;
  buffer_.erase(0, passed_bytes_);
  passed_bytes_ = 0;
  if (buffer_.capacity() > kept_capacity_max) buffer_.shrink_to_fit();
  return true;
}

}  // namespace warmroute::pipeline
