#pragma once

#include <set>
#include <string>

#include "table/hudi/write/committer.h"

namespace lakefeed::hudi {

// Repairs what other writers did between a commit's last look at the table and its publication.
// 1. A metadata table that was built meanwhile lacks the commit's files, and is removed.
// 2. Readers take the schema of the instant that began last. If that hides new columns of an instant that is not in
//    `completed_before`, an empty commit is made whose schema has them all.
void MendAfterCommit(Committer& committer, const TableConfig& options, std::set<std::string> completed_before,
                     const Runtime& runtime);

}  // namespace lakefeed::hudi
