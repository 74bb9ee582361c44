#pragma once

#include <array>
#include <memory>
#include <string_view>
#include <vector>

#include "table/history.h"

namespace lakefeed {

// The kinds of change to a row, in the order in which a commit's changes are applied.
enum class ChangeType : uint8_t { kDelete, kPreimage, kPostimage, kInsert };
// The value of kChangeTypeColumn for each ChangeType.
inline constexpr std::array<std::string_view, 4> kChangeTypeNames = {"delete", "update_preimage", "update_postimage",
                                                                     "insert"};

// The rows that one commit changed, by ChangeType. Each DataFile here yields only the changed rows of its file.
struct RowDiff {
  std::array<std::vector<DataFile>, kChangeTypeNames.size()> files;

  std::vector<DataFile>& of(ChangeType type) { return files[static_cast<size_t>(type)]; }
};

// Finds the rows that a commit really changed. Equal rows in its removed and added files cancel out, compared by
// 128-bit hashes. Of the others, a removed and an added row that agree in the columns `key` are an update; without a
// key there are no updates. The format's own columns are compared only if they are in the key.
RowDiff CompareRows(const std::shared_ptr<const TableSnapshot>& snapshot, const TableCommit& commit,
                    const std::vector<size_t>& key, const Runtime& runtime);

}  // namespace lakefeed
