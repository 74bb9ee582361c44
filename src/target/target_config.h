#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/parquet/page_codec.h"
#include "table/table.h"

namespace lakefeed {

enum class WriteMode : uint8_t { kAppend, kUpsert, kOverwrite };

// Which rows an upsert's configured `ordering` is compared between.
enum class OrderingScope : uint8_t {
  kStoredRowsToo,  // an older row never replaces a stored one
  kAsTableSays,    // only those of one batch, if the table's own merge rule ignores the ordering
};

// How rows with one key are merged. The key and the ordering are among the table's settings.
struct UpsertRules {
  std::string delete_when;
  int64_t keep_deletes_ms = 7 * kDayMs;
  bool mirrors = false;  // the rows may have kChangeTypeColumn, which is obeyed and not stored
  OrderingScope ordering_scope = OrderingScope::kStoredRowsToo;
};

// What a pipeline does for its table between batches. Each is on by default only if lakefeed created the table.
struct MaintenanceConfig {
  static constexpr int64_t kNever = -1;
  static constexpr int64_t kUsualExpiryMs = 7 * kDayMs;

  std::optional<bool> compacts;
  std::optional<int64_t> expire_ms;
  bool is_forced = false;
};

// What concerns only plain files.
struct FilesSettings {
  std::optional<int64_t> interval_ms;
  std::optional<int64_t> inactivity_ms;
  std::optional<std::string> prefix;
  std::optional<std::string> suffix;
  std::optional<bool> is_serial;
  int64_t part_bytes = 5 * kMiB;  // the least that S3 takes, so the least that a commit may have to store

  bool names_files() const { return prefix || suffix || is_serial; }
};

// As docs/reference.md describes its keys.
struct TargetConfig : TableAddress {
  std::optional<Location> state_path;
  std::optional<Schema> columns;  // declared
  std::vector<std::string> exclude;
  TableSettings settings;
  std::optional<WriteMode> mode;
  UpsertRules upsert;
  MaintenanceConfig maintenance;
  std::optional<PageCodec> codec;
  std::optional<int64_t> rolling_bytes;
  FilesSettings files;

  bool is_plain() const { return format == "parquet" || format == "json"; }
  bool upserts() const { return mode == WriteMode::kUpsert; }
};

inline constexpr int64_t kUsualRollingBytes = 256 * kMiB;

}  // namespace lakefeed
