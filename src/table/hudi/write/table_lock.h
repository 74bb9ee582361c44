#pragma once

#include <memory>
#include <string>

#include "table/file_access.h"
#include "table/hudi/table_config.h"

namespace lakefeed::hudi {

// The lock that Hudi's writers share while they commit or archive. It is taken if the options name its provider.
// Otherwise a lock that lies in one of the usual places is waited for, and none is taken: a run that is killed
// would leave it behind, for writers that may never let it expire.
class TableLock {
 public:
  // Throws kConfig for a provider that we lack, or an option that is no number.
  static void RequireSupported(const TableConfig& options);

  // Throws kUnavailable if another writer keeps the lock.
  TableLock(ObjectStore& table, FileAccess& access, const TableConfig& options, const Runtime& runtime);
  TableLock(const TableLock&) = delete;
  ~TableLock();

  // False once it has been held for so long that others may soon take it.
  bool is_held() const;

 private:
  enum class Provider : uint8_t { kNone, kFile, kLease };

  static Provider ProviderOf(const TableConfig& options);
  // Both give where another writer's lock lies, or empty.
  std::string TryToTake();
  std::string FindOthers() const;
  bool IsFileHeld(ObjectStore& store, const std::string& key, int64_t life_ms) const;
  bool IsLeaseHeld(const std::optional<std::string>& text) const;

  ObjectStore& table_;
  const Runtime& runtime_;
  Provider provider_;
  std::shared_ptr<ObjectStore> folder_;  // of the file provider's lock
  int64_t file_life_ms_;                 // 0 is for ever
  std::string owner_;
  int64_t taken_ms_ = 0;
};

}  // namespace lakefeed::hudi
