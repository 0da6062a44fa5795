#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

// Writes AWS's binary event stream.
namespace warmroute::wire {

using FrameHeader = std::pair<std::string_view, std::string_view>;  // names and values are short literals of ours

void append_frame(std::string& out, std::initializer_list<FrameHeader> headers, std::string_view payload);

// As many PayloadPart events as the bytes need; none for no bytes.
void append_payload_parts(std::string& out, std::string_view bytes);

void append_exception(std::string& out, std::string_view type, std::string_view json);

}  // namespace warmroute::wire
