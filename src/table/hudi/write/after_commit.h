#pragma once

#include <set>
#include <string>

#include "table/hudi/write/committer.h"

namespace lakefeed::hudi {

// Mends what other writers did between a commit's last look at the table and its publication. A metadata table that
// was built then lacks its files, and is removed. Readers take the schema of the instant that began last; where that
// hides new columns of one that is not in `completed_before`, an empty commit names them all.
void MendAfterCommit(Committer& committer, const TableConfig& options, std::set<std::string> completed_before,
                     const Runtime& runtime);

}  // namespace lakefeed::hudi
