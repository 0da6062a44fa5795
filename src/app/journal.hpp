#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "net/descriptor.hpp"
#include "runtime/kept/records.hpp"
#include "runtime/runtime.hpp"

namespace warmroute::app {

// Records and stored responses' owners on disk, a line each. During a takeover both processes append to it, each under
// the file's lock, and read what the other has added. For one thread at a time, which is not a loop's.
class Journal {
 public:
  Journal(std::string path, runtime::Runtime& runtime, runtime::Records& records);

  // Reads what is new and adds `changes`. False if another process has the lock, in which case they are kept.
  Result<bool> exchange(const std::vector<runtime::Record>& changes);

 private:
  Result<bool> lock();
  Result<> exchange_locked();
  Result<> read_news();
  void take_in(std::string_view line);
  Result<> rewrite();
  void set_aside();

  const std::string path_;
  runtime::Runtime& runtime_;
  runtime::Records& records_;
  net::Descriptor file_;
  std::uint64_t read_bytes_ = 0;
  std::size_t lines_ = 0;
  std::size_t damaged_lines_ = 0;
  std::size_t live_lines_ = 0;  // when they were last counted
  std::string unfinished_line_;
  std::string unwritten_;
  bool lacks_changes_ = false;  // so only a rewrite will do
};

}  // namespace warmroute::app
