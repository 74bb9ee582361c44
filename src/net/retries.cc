#include "net/retries.h"

#include <algorithm>

namespace lakefeed {
namespace {

constexpr int kTriesMin = 3;
constexpr int64_t kFailingMsMax = 30 * kSecondMs;

}  // namespace

Retries::~Retries() {
  if (failing_since_ms_) context_.retries->EndFailing(*failing_since_ms_);
}

bool Retries::Wait(int64_t asked_ms) {
  if (!failing_since_ms_) failing_since_ms_ = context_.retries->BeginFailing();
  if (++failures_ >= kTriesMin && SteadyMs() - *failing_since_ms_ > kFailingMsMax) return false;
  if (!backoff_.Wait()) return false;
  context_.Sleep(std::min(asked_ms, kFailingMsMax));
  context_.retries->CountRetry();
  return true;
}

}  // namespace lakefeed
