#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "pipeline/config/config.h"
#include "pipeline/run/tally.h"

namespace lakefeed {

// How a run stands at one moment. Its size is bounded, however long the run. Times are the wall clock's.
struct Reading {
  enum class Phase : uint8_t { kStarting, kRunning, kWaiting, kStopping };
  static constexpr std::array<int64_t, 12> kDurationBoundsMs = {50,    100,    250,    500,    1'000,   2'500,
                                                                5'000, 10'000, 30'000, 60'000, 300'000, 1'800'000};
  struct Source {
    std::string name;
    std::string identity;
    Backlog backlog = {};
    // How long its oldest input has waited. In an outage, that may be anything since it was last looked at.
    int64_t lag_ms = 0;
    int64_t failures = 0;      // to open it, look at it, or resolve its schema
    std::string failure = {};  // until a look succeeds
  };
  template <typename What>
  struct Event {
    int64_t time_ms;
    int64_t batch;
    What what;
  };

  int64_t now_ms = 0;
  int64_t started_ms = 0;
  Phase phase = Phase::kStarting;
  std::string trouble;  // what it is waiting out
  int64_t outages = 0;
  int64_t retries = 0;

  int64_t batch = 0;
  int64_t version = -1;
  std::optional<int64_t> committed_ms;  // by any run
  Tally total;
  // The commits that took up to each bound and more than the one before, and last the rest.
  std::array<int64_t, kDurationBoundsMs.size() + 1> durations = {};
  int64_t duration_sum_ms = 0;
  int64_t column_changes_total = 0;
  std::vector<Source> sources;

  // The latest, newest first.
  std::deque<Event<CommitNotice>> commits;
  std::deque<Event<ColumnChange>> column_changes;
  std::deque<Event<BadSample>> bad_samples;
};

// What a run tells of itself, for other threads to watch. Thread-safe. Sources go by their index.
class Monitor {
 public:
  // `runtime` must outlive it.
  Monitor(const PipelineConfig& config, const Runtime& runtime);

  // These count the batch in hand too.
  std::atomic<int64_t> rows = 0;
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> backlog_bytes = 0;

  void OnOpened(const State& state, int64_t version);
  // After a look at a source, or a batch from it.
  void OnBacklog(size_t source, const Backlog& backlog);
  void OnSourceFailure(size_t source, std::string cause);
  void OnCommit(CommitNotice commit);
  // For files that are finished between commits.
  void OnFilesFinished(const Tally& files);
  // An outage lasts until OnProgress.
  void OnOutage(std::string cause);
  void OnProgress();

  Reading Read() const;

 private:
  struct Wait {
    std::optional<int64_t> since_ms;  // that some input has been waiting
    std::optional<int64_t> clear_ms;  // when last there was none
  };

  const Runtime& runtime_;
  mutable std::mutex mutex_;
  Reading reading_;
  std::vector<Wait> waits_;
};

}  // namespace lakefeed
