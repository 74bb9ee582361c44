#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "pipeline/config.h"

namespace lakefeed {

// Collects one attempt's bad records, a JSON line each, in an attachment of its state.
class QuarantineWriter {
 public:
  QuarantineWriter(ProgressStore& progress, Attempt attempt)
      : progress_(progress), name_(ProgressStore::AttachmentName(attempt, "quarantine")) {}

  // Thread-safe.
  void Add(const std::string& source, const BadRecord& record);
  // Makes the records durable, and returns the attachment's name if there were any.
  std::optional<std::string> Close();

 private:
  ProgressStore& progress_;
  std::string name_;
  std::mutex mutex_;
  std::unique_ptr<Upload> upload_;
};

// Moves a committed state's bad records to their lasting place, unless that was done. Its name is
// fixed by the state, so doing this twice leaves them there once.
void PublishQuarantine(const State& committed, ProgressStore& progress, const PipelineConfig& config,
                       const Runtime& runtime);

Location QuarantineFolder(const ProgressStore& progress, const PipelineConfig& config);

}  // namespace lakefeed
