#include "base/work/work_context.h"

#include <algorithm>

namespace lakefeed {

void WorkContext::Sleep(int64_t milliseconds) const {
  for (; milliseconds > 0; milliseconds -= kStopCheckMs) {
    ThrowIfStopped();
    clock->SleepMs(std::min(milliseconds, kStopCheckMs));
  }
}

}  // namespace lakefeed
