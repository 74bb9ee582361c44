#pragma once

#include <string>
#include <vector>

#include "storage/runtime.h"
#include "table/table_address.h"

namespace lakefeed::relocate {

struct Finding {
  enum class Kind : uint8_t {
    kMissing,
    kWrongSize,
    kWrongRows,
    kUnreadable,
    // These are no damage.
    kVacuumed,
    kOutside,
  };

  Kind kind;
  std::string path;
  std::string detail;  // follows the path in a sentence
  bool is_live = false;

  bool is_damage() const { return kind < Kind::kVacuumed; }
};

struct Verdict {
  int64_t files = 0;
  int64_t bytes = 0;
  std::vector<Finding> findings;
};

// Checks the files of all versions of a table, and writes nothing. With `is_deep` it decodes their rows too, and the
// deletes of the present version.
Verdict Verify(const TableAddress& address, bool is_deep, const Runtime& runtime);

}  // namespace lakefeed::relocate
