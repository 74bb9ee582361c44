#pragma once

#include <string>
#include <vector>

#include "storage/runtime.h"
#include "table/table_address.h"

namespace lakefeed::relocate {

// Something that Verify found out about one file.
struct Finding {
  enum class Kind : uint8_t {
    kMissing,
    kWrongSize,
    kWrongRows,
    kUnreadable,
    // The last two kinds are not damage: the format's maintenance has deleted a file of an old version, or a file lies
    // outside the table's root.
    kVacuumed,
    kOutside,
  };

  Kind kind;
  std::string path;
  std::string detail;    // follows the path in a sentence
  bool is_live = false;  // the current version needs the file

  bool is_damage() const { return kind < Kind::kVacuumed; }
};

// The result of Verify.
struct Verdict {
  int64_t files = 0;              // how many of the files that the table names exist
  int64_t bytes = 0;              // their total size
  std::vector<Finding> findings;  // sorted by kind, and then by path
};

// Checks that the files of all versions of a table, and the tables that its pipelines keep for their SQL, exist and
// have their recorded sizes. Writes nothing. With `is_deep`, also decodes their rows, and the deletes of the current
// version. Throws kConfig if there is no table.
Verdict Verify(const TableAddress& address, bool is_deep, const Runtime& runtime);

}  // namespace lakefeed::relocate
