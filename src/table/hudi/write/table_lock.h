#pragma once

#include <memory>
#include <string>

#include "table/file_access.h"
#include "table/hudi/table_config.h"

namespace lakefeed::hudi {

// Holds, for its lifetime, the lock that Hudi's writers share while they commit or archive. The lock is taken only if
// the options name its provider. Otherwise this waits for any lock in one of the usual places, and takes none: a run
// that is killed would leave it behind, for writers that may never let it expire.
class TableLock {
 public:
  // Throws kConfig for a lock provider that lakefeed lacks, or a lock option that is not a number.
  static void RequireSupported(const TableConfig& options);

  // Waits for the lock. Throws kUnavailable if another writer keeps it for longer than hoodie.write.lock.wait_time_ms.
  TableLock(ObjectStore& table, FileAccess& access, const TableConfig& options, const Runtime& runtime);
  TableLock(const TableLock&) = delete;
  ~TableLock();

  // False once the lock has been held for so long that others may soon take it. Always true without a provider.
  bool is_held() const;

 private:
  enum class Provider : uint8_t { kNone, kFile, kLease };

  static Provider ProviderOf(const TableConfig& options);
  // Takes the lock and returns empty, or returns where another writer's lock lies.
  std::string TryToTake();
  // Where another writer's lock lies, or empty if there is none.
  std::string FindOthers() const;
  bool IsFileHeld(ObjectStore& store, const std::string& key, int64_t life_ms) const;
  bool IsLeaseHeld(const std::optional<std::string>& text) const;

  ObjectStore& table_;
  const Runtime& runtime_;
  Provider provider_;
  std::shared_ptr<ObjectStore> folder_;  // of the file provider's lock
  int64_t file_life_ms_;                 // how long another writer's lock file counts; 0 means for ever
  std::string owner_;
  int64_t taken_ms_ = 0;
};

}  // namespace lakefeed::hudi
