#pragma once

#include <functional>
#include <map>
#include <memory>

#include "table/hudi/timeline.h"
#include "table/hudi/write/journal.h"
#include "table/move.h"

namespace lakefeed::hudi {

// What each writer has published, as of the table's last Refresh.
using JournalReader = std::function<std::map<std::string, JournalEntry>()>;

// `timeline` is the one that the table refreshes. It and the terms must outlive the result.
std::unique_ptr<TableMove> NewMove(const Timeline& timeline, JournalReader read_journals, const MoveTerms& terms);

}  // namespace lakefeed::hudi
