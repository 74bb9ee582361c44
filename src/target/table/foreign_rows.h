#pragma once

#include <cstdint>
#include <string>

#include "table/table.h"

namespace lakefeed {

// Whether a table has rows that a pipeline did not write. A file's name tells who wrote it, until lakefeed moves the
// rows into a file of its own; a note beside the progress then says that it has done so.

inline constexpr std::string_view kForeignRowsFlagName = ".foreign-rows.json";

struct RowCounts {
  int64_t rows = 0;             // that are live
  int64_t in_others_files = 0;  // that neither this pipeline nor a compaction of ours has written
  bool may_be_mixed = false;    // our own files may hold another writer's rows
};

// May read the footer and the deletes of every file.
RowCounts CountRowsByWriter(Table& table, const std::string& pipeline, bool upserts, const Runtime& runtime);

// Before the commit of an edit by `writer`.
void FlagForeignRows(Table& table, const std::string& writer, const TableEdit& edit);
// After a commit that has replaced all rows.
void ForgetForeignRows(Table& table);

}  // namespace lakefeed
