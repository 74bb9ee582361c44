#pragma once

#include <thread>

#include "pipeline/pipeline.h"

namespace lakefeed::cli {

// Redraws a run's rows, speed, backlog and time left on the terminal, for as long as it lives.
class ProgressLine {
 public:
  explicit ProgressLine(const Meter& meter);

 private:
  std::jthread thread_;
};

}  // namespace lakefeed::cli
