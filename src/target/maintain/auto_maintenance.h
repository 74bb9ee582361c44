#pragma once

#include "target/target_config.h"

namespace lakefeed {

// Decides when a pipeline compacts its table and ends old versions.
class AutoMaintenance {
 public:
  // The arguments must outlive it.
  AutoMaintenance(Table& table, const TargetConfig& config, const Runtime& runtime);

  bool compacts() const;
  // As Target::Maintain.
  void AfterCommit(int64_t files, int64_t previous_commit_ms);

 private:
  // If lakefeed created the table.
  std::optional<int64_t> created_ms() const;
  int64_t expire_ms() const;
  void Announce() const;
  void Compact();
  void Expire(int64_t previous_commit_ms);

  Table& table_;
  const TargetConfig& config_;
  const Runtime& runtime_;
  bool was_absent_;
  int64_t files_until_look_ = 0;
};

}  // namespace lakefeed
