#pragma once

#include <functional>
#include <memory>

#include "table/hudi/write/append_plan.h"
#include "table/hudi/write/committer.h"
#include "table/hudi/write/small_groups.h"

namespace lakefeed::hudi {

// Returns an append that writes nothing until its first file, or its commit. Then it creates the table, if there is
// none, and begins an instant. If `small` is not null, new rows go first into the small file groups that the same
// writer began.
std::unique_ptr<TableAppend> NewAppend(AppendPlan plan, Operation operation, const Timeline& timeline,
                                       std::shared_ptr<FileAccess> access, SmallGroups* small,
                                       std::function<Committer&(const std::string& writer)> committer_of,
                                       const Runtime& runtime);

// The marker of the append that began a data file's group, if `writer` made that append.
std::optional<int64_t> MarkerInFileName(const std::string& writer, std::string_view name);

}  // namespace lakefeed::hudi
