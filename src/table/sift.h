#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "table/snapshot.h"

// Reading single files of a snapshot, and keeping some of their rows.
namespace lakefeed {

// The same columns and naming, over other files.
std::shared_ptr<TableSnapshot> WithFiles(const TableSnapshot& snapshot, std::vector<DataFile> files);

// One file's live rows. Two reads of the same columns give them in the same order.
BatchStream ReadDataFile(const TableSnapshot& snapshot, const DataFile& file, const Schema& columns);

// Takes some of a file's live rows, and how many came before them. Gives the ones to keep, ascending. Thread-safe.
using RowJudge = std::function<std::vector<int32_t>(const RowBatch& rows, int64_t first)>;

// A file that has only the rows that `judge` keeps. It sees the columns `judged` first, and maybe others after them.
DataFile Sifted(std::shared_ptr<const TableSnapshot> snapshot, DataFile file, Schema judged, RowJudge judge);

// Keeps the rows whose first column, which is text, has one of these values.
RowJudge HasTextAmong(std::vector<std::string> values);

}  // namespace lakefeed
