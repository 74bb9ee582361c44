#pragma once

#include <functional>
#include <map>
#include <memory>

#include "table/hudi/timeline.h"
#include "table/hudi/write/journal.h"
#include "table/move.h"

namespace lakefeed::hudi {

// Gives, by writer, a journal entry with what that writer had published as of the table's last Refresh.
using JournalReader = std::function<std::map<std::string, JournalEntry>()>;

// Starts the move of a Hudi table. `timeline` must be the one that the table's Refresh updates, and both it and `terms`
// must outlive the result. Throws kConfig if lakefeed cannot read the table, or the terms are only for Iceberg.
std::unique_ptr<TableMove> NewMove(const Timeline& timeline, JournalReader read_journals, const MoveTerms& terms);

}  // namespace lakefeed::hudi
