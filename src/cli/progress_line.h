#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>

namespace lakefeed::cli {

// Redraws a line on the terminal for as long as it lives; without a terminal, logs it now and then.
class ProgressLine {
 public:
  // `describe` gets the speed at which `bytes` has lately grown, and is called from another thread.
  ProgressLine(const std::atomic<int64_t>& bytes, std::function<std::string(int64_t bytes_per_second)> describe);

 private:
  std::jthread thread_;
};

}  // namespace lakefeed::cli
