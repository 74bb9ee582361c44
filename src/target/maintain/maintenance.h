#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "target/target_config.h"

namespace lakefeed {

// Below these ages a live reader or writer could lose its files.
inline constexpr int64_t kExpiryAgeMinMs = kHourMs;
inline constexpr int64_t kOrphanAgeMinMs = kDayMs;

// What one kind of maintenance took away and wrote, or would.
struct MaintenanceResult {
  int64_t files = 0;
  int64_t bytes = 0;
  int64_t files_written = 0;
  int64_t versions = 0;
};

// Changes no row of a table that exists. It may be killed at any moment, and may run beside any writer.
class Maintainer {
 public:
  struct Options {
    bool is_dry_run = false;
    bool is_forced = false;  // an age below the table's own retention counts
    std::function<void(const std::string& path, int64_t bytes)> on_file = [](const std::string&, int64_t) {};
  };

  // `table` and `runtime` must outlive it.
  Maintainer(Table& table, TargetConfig config, Options options, const Runtime& runtime);

  // Throws kUnavailable if others keep changing the files.
  MaintenanceResult Compact();
  // At most one commit, of bounded size; none if it is not due, or another writer comes between or is at work.
  MaintenanceResult CompactRoutinely();
  // Both throw kConfig if the folder holds a second table.
  MaintenanceResult Expire(int64_t age_ms);
  MaintenanceResult RemoveOrphans(int64_t age_ms);

 private:
  class Round;

  void RequireAlone() const;
  bool MayYetBeCommitted(const Leftover& file, const std::vector<std::string>& writers) const;
  void Remove(std::vector<Leftover> files, MaintenanceResult& result) const;

  Table& table_;
  TargetConfig config_;
  const Options options_;
  const Runtime& runtime_;
  int64_t file_bytes_;
};

}  // namespace lakefeed
