#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "table/history.h"

namespace lakefeed {

// In the order in which a commit's changes are applied.
enum class ChangeType : uint8_t { kDelete, kPreimage, kPostimage, kInsert };
inline constexpr std::array<std::string_view, 4> kChangeTypeNames = {"delete", "update_preimage", "update_postimage",
                                                                     "insert"};

// The rows that one commit changed, as files that hold only those.
struct RowDiff {
  std::array<std::vector<DataFile>, kChangeTypeNames.size()> files;

  std::vector<DataFile>& of(ChangeType type) { return files[static_cast<size_t>(type)]; }
};

// Cancels equal rows of what a commit removed and what it added, by 128-bit hashes. Of the rest, a removed and an
// added row with one value in the columns `key` are an update; without a key there are none. The format's own
// columns count only in the key. Reads the files again, in passes, rather than hold more than its share of memory.
RowDiff CompareRows(const std::shared_ptr<const TableSnapshot>& snapshot, const TableCommit& commit,
                    const std::vector<size_t>& key, const Runtime& runtime);

}  // namespace lakefeed
