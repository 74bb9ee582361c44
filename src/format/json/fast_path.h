#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace lakefeed {

struct ColumnBuilder;

// Decodes JSON records that look like the ones before them, in one pass and straight into column
// buffers. It never decides that a record is bad: it declines, and the general path judges.
class FastPath {
 public:
  virtual ~FastPath() = default;
  // As RowBuilder::TryAddJson, except that declining may leave part of a row behind.
  virtual const char* AddRecord(const char* at, const char* end, bool one_line) = 0;
};

struct FastPathTarget {
  ColumnBuilder* root;
  // The member of a struct that takes a key, or null.
  std::function<ColumnBuilder*(ColumnBuilder&, std::string_view)> find;
  bool skip_unknown;
  int depth_max;
};

enum class FastPathKind { kNone, kPortable, kAvx2 };

// The widest that this processor runs.
FastPathKind BestFastPath();
// Null for kNone.
std::unique_ptr<FastPath> MakeFastPath(FastPathKind kind, FastPathTarget target);
std::unique_ptr<FastPath> MakeAvx2FastPath(FastPathTarget target);

}  // namespace lakefeed
