#pragma once

#include <functional>
#include <memory>

#include "table/hudi/write/append_plan.h"
#include "table/hudi/write/committer.h"
#include "table/hudi/write/small_groups.h"

namespace lakefeed::hudi {

// Writes nothing until its first file, or its commit. That creates the table, if there is none, and begins an instant.
// With `small`, new rows go to such groups of the same writer first.
std::unique_ptr<TableAppend> NewAppend(AppendPlan plan, Operation operation, const Timeline& timeline,
                                       std::shared_ptr<FileAccess> access, SmallGroups* small,
                                       std::function<Committer&(const std::string& writer)> committer_of,
                                       const Runtime& runtime);

// Of the append that began the file's group.
std::optional<int64_t> MarkerInFileName(const std::string& writer, std::string_view name);

}  // namespace lakefeed::hudi
