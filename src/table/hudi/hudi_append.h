#pragma once

#include <functional>
#include <memory>

#include "table/hudi/append_plan.h"
#include "table/hudi/committer.h"

namespace lakefeed::hudi {

// Writes nothing until its first file, or its commit. That creates the table, if there is none, and begins an instant.
std::unique_ptr<TableAppend> NewAppend(AppendPlan plan, ObjectStore& store,
                                       std::function<Committer&(const std::string& writer)> committer_of,
                                       const Runtime& runtime);

// A file id has the form of a UUID, and spells a hash of its writer, its marker and its serial number.
std::optional<int64_t> MarkerInFileName(const std::string& writer, std::string_view name);

}  // namespace lakefeed::hudi
