#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "pipeline/config/config.h"
#include "pipeline/run/tally.h"

namespace lakefeed {

// Collects one attempt's bad records, a JSON line each, in an attachment of its state.
class BadRecords {
 public:
  // `config` and `progress` must outlive it. `before_keeping` is called before each record that is kept. A task
  // gives the tag of its try.
  BadRecords(const PipelineConfig& config, ProgressStore& progress, Attempt attempt,
             std::function<void()> before_keeping, std::optional<uint32_t> tag = {})
      : config_(config),
        progress_(progress),
        name_(ProgressStore::AttachmentName(attempt, tag ? fmt::format("{:08x}.quarantine", *tag) : "quarantine")),
        before_keeping_(std::move(before_keeping)) {}

  // Thread-safe. Keeps it if its source quarantines.
  void Add(const SourceConfig& source, const BadRecord& record, bool may_keep);
  // As a BadRowSink. Such a row may come from any source, so the strictest `bad_data` applies.
  void AddRow(std::string_view row, const std::string& reason);
  // Makes those that are kept durable, and gives the attachment's name if there are any.
  std::optional<std::string> Close();

  // Those of one task.
  struct Part {
    int64_t rows = 0;
    std::string first = {};
    std::string attachment = {};  // empty if none are kept
  };
  Part ClosePart() { return {rows_, first_, Close().value_or("")}; }
  // False if its attachment is gone.
  [[nodiscard]] bool AddPart(const Part& part);

  int64_t rows() const { return rows_; }
  // Where the first was and why it is bad, and what became of it.
  const std::string& first() const { return first_; }
  bool are_kept() const { return are_kept_; }
  // The first few.
  const std::vector<BadSample>& samples() const { return samples_; }

 private:
  void Keep(const std::string& source, const BadRecord& record);

  const PipelineConfig& config_;
  ProgressStore& progress_;
  const std::string name_;
  const std::function<void()> before_keeping_;
  std::atomic<int64_t> added_ = 0;
  std::vector<BadSample> samples_;
  std::string first_;
  bool are_kept_ = false;
  std::atomic<int64_t> rows_ = 0;
  std::mutex mutex_;
  std::unique_ptr<Upload> upload_;
};

// Moves a committed state's bad records to their lasting place, unless that was done. Its name is
// fixed by the state, so doing this twice leaves them there once.
void PublishQuarantine(const State& committed, ProgressStore& progress, const PipelineConfig& config,
                       const Runtime& runtime);

Location QuarantineFolder(const ProgressStore& progress, const PipelineConfig& config);

}  // namespace lakefeed
