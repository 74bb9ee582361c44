#pragma once

#include <vector>

#include "target/table/stored_rows.h"

// Which files are worth rewriting. No move is planned to give more than `file_bytes`, unless it has one file.
namespace lakefeed {

// All that are small, where a partition has several, and all that have deletes.
std::vector<Move> PlanFullCompaction(const std::vector<DataFile>& files, int64_t file_bytes);

// For a pipeline: nothing until many small files have gathered, or a large one has lost many rows. A larger file joins
// smaller ones only when they have about its size, so that a row is rewritten a logarithmic number of times.
std::vector<Move> PlanRoutineCompaction(const std::vector<DataFile>& files, int64_t file_bytes);

}  // namespace lakefeed
