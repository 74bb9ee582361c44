#include "pipeline/run/outages.h"

#include "base/log.h"
#include "net/retries.h"
#include "sql/sql_engine.h"

namespace lakefeed {
namespace {

constexpr int64_t kFirstWaitMs = kSecondMs;
constexpr int64_t kLongestWaitMs = 15 * kSecondMs;
constexpr std::string_view kAdviceToRetry = "; try again later";

bool IsLapse(const std::exception& error) {
  if (dynamic_cast<const CredentialsLapsed*>(&error) != nullptr) return true;
  try {
    std::rethrow_if_nested(error);
  } catch (const std::exception& cause) {
    return IsLapse(cause);
  }
  return false;
}

}  // namespace

void Outages::OnProgress() {
  if (!since_ms_) return;
  Info("going on, after {} of trouble", FormatDuration(SteadyMs() - *since_ms_));
  monitor_.OnProgress();
  is_denied_though_open_ = was_denied_though_open_ = false;
  since_ms_.reset();
  backoff_.reset();
}

bool Outages::Outlasts(const Error& error) {
  if (!are_outlasted_ || runtime_.stop_requested()) return false;
  // SQL that has run out of its memory would do so again.
  const auto* const in_sql = dynamic_cast<const SqlError*>(&error);
  if (in_sql != nullptr && in_sql->cause() != SqlError::Cause::kShortage) return false;
  if (error.kind() != ErrorKind::kUnavailable) {
    // Credentials that never worked are wrong. Fresh ones that open everything, and are refused again, lack a right.
    if (!IsLapse(error) || !was_ever_open_ || (is_open_ && was_denied_though_open_)) return false;
    is_denied_though_open_ = is_open_;
  }
  std::string cause = error.what();
  if (cause.ends_with(kAdviceToRetry)) cause.resize(cause.size() - kAdviceToRetry.size());
  if (!since_ms_) since_ms_ = SteadyMs();
  monitor_.OnOutage(cause);
  if (std::exchange(said_, cause) != cause) Warn("{}; nothing is lost, and the run waits and tries again", cause);
  return true;
}

int64_t Outages::NextWaitMs() {
  is_open_ = false;
  was_denied_though_open_ = std::exchange(is_denied_though_open_, false);
  said_.clear();
  if (!backoff_) backoff_.emplace(runtime_, INT32_MAX, kFirstWaitMs, kLongestWaitMs);
  return backoff_->NextMs();
}

}  // namespace lakefeed
