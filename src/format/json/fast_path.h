#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace lakefeed {

struct ColumnBuilder;

// Decodes JSON records that look like the ones before them, in one pass and straight into column buffers. It never
// decides that a record is bad: it declines, and the general path (JsonTree and RowBuilder::AddJson) judges.
class FastPath {
 public:
  virtual ~FastPath() = default;
  // Adds the JSON object at `at` as a row, and returns its end. With `one_line`, the object must fill its line, and the
  // start of the next line is returned. Returns null to decline, which may leave part of a row for the caller to
  // truncate. The text must be UTF-8 and end in a line break or a closing bracket, before `end`.
  virtual const char* AddRecord(const char* at, const char* end, bool one_line) = 0;
};

// The columns that a FastPath fills, and its rules.
struct FastPathTarget {
  ColumnBuilder* root;
  // Returns the member of a struct that takes the values of a key, or null if none does.
  std::function<ColumnBuilder*(ColumnBuilder&, std::string_view)> find;
  bool skip_unknown;  // keys that have no column are skipped; otherwise their record is declined
  int depth_max;
};

enum class FastPathKind { kNone, kPortable, kAvx2 };

// The kind of fast path with the widest vectors that this processor can run.
FastPathKind BestFastPath();
// Makes a fast path of the given kind, or returns null for kNone.
std::unique_ptr<FastPath> MakeFastPath(FastPathKind kind, FastPathTarget target);
// Makes the AVX2 fast path. It exists only on x86-64, and needs a processor with AVX2, BMI and BMI2.
std::unique_ptr<FastPath> MakeAvx2FastPath(FastPathTarget target);

}  // namespace lakefeed
