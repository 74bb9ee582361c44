#pragma once

#include <optional>
#include <string>

#include "base/work/backoff.h"
#include "pipeline/run/monitor.h"

namespace lakefeed {

// Decides which failures a run waits out, and for how long. The run then begins again from what is stored, as it would
// after a crash, so no failure needs a recovery of its own. One thread at a time.
class Outages {
 public:
  // Without `are_outlasted`, no failure is waited out. `monitor` and `runtime` must outlive this object.
  Outages(bool are_outlasted, Monitor& monitor, const Runtime& runtime)
      : are_outlasted_(are_outlasted), monitor_(monitor), runtime_(runtime) {}

  // Reports that the target and the sources are open.
  void OnOpened() { is_open_ = was_ever_open_ = true; }
  // Reports that a batch was committed, or that a look found nothing to do. This ends any outage.
  void OnProgress();

  // Whether to wait this failure out. If so, tells the monitor and logs a warning, though not twice for one cause
  // before the next wait.
  bool Outlasts(const Error& error);
  // How long to wait before the next try: longer each time, until there is progress.
  int64_t NextWaitMs();

 private:
  const bool are_outlasted_;
  Monitor& monitor_;
  const Runtime& runtime_;
  bool is_open_ = false;
  bool was_ever_open_ = false;
  bool is_denied_though_open_ = false;
  bool was_denied_though_open_ = false;  // before the last wait
  std::string said_;
  std::optional<int64_t> since_ms_;
  std::optional<Backoff> backoff_;
};

}  // namespace lakefeed
