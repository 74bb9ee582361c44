#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>

namespace lakefeed::cli {

// Redraws a line of progress on the terminal for as long as this object lives. Without a terminal, logs the line now
// and then.
class ProgressLine {
 public:
  // `describe` makes the line from the speed at which `bytes` has lately grown, and is called from another thread.
  // `bytes` must outlive this object.
  ProgressLine(const std::atomic<int64_t>& bytes, std::function<std::string(int64_t bytes_per_second)> describe);

 private:
  std::jthread thread_;
};

}  // namespace lakefeed::cli
