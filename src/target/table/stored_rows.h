#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "table/live_file_reader.h"
#include "target/table/attempt_files.h"

// Reading a target's own files, and moving their rows to new ones.
namespace lakefeed {

// Tells a file, with the deletes that apply to it, from all others.
inline std::string StateOf(const DataFile& file) { return fmt::format("{:x} {}", file.deletes_id, file.path); }
// Of the table's live files, if it exists.
std::set<std::string> StatesOfFiles(Table& table);

// Some columns of a layout, as a snapshot's files have them. Thread-safe.
class StoredColumns {
 public:
  // `snapshot` must outlive it. `wanted` goes by stored names; `extra` columns are read by their ids, and come last.
  StoredColumns(const TableSnapshot& snapshot, Schema wanted, const std::vector<Field>& extra = {});

  const TableSnapshot& snapshot() const { return snapshot_; }
  // All readers of one file give its rows the same places.
  std::unique_ptr<LiveFileReader> Open(const DataFile& file) const;
  // Where a wanted column is among those that are read, and in the snapshot; nothing if it is new.
  std::optional<size_t> PlaceInReader(size_t column) const { return read_.Named(wanted_.fields[column].name); }
  std::optional<size_t> PlaceInSnapshot(size_t column) const;
  // The wanted columns of what was read from that file.
  RowBatch Shape(const DataFile& file, const RowBatch& rows) const;

 private:
  const TableSnapshot& snapshot_;
  Schema wanted_;
  Schema read_;
};

// Gives a snapshot's rows the columns of a layout. Thread-safe.
class LayoutReader {
 public:
  // The arguments must outlive it.
  LayoutReader(const TableSnapshot& snapshot, const WriteLayout& layout, const Runtime& runtime);

  // The file's live rows that are in `places`, or unless `is_chosen`, those that are not.
  void Read(const DataFile& file, const RowSet& places, bool is_chosen, const BatchConsumer& consume) const;

 private:
  RowBatch Complete(const DataFile& file, const PlacedRows& read) const;

  const WriteLayout& layout_;
  const Runtime& runtime_;
  StoredColumns columns_;
};

// The ids of a file's rows at some places, in the order of those. `layout` has lineage, and the file a first row id.
std::vector<int64_t> ReadRowIds(const TableSnapshot& snapshot, const WriteLayout& layout, const DataFile& file,
                                const RowSet& places, const Runtime& runtime);

// Files of one partition whose live rows go to new files together.
struct Move {
  std::vector<DataFile> files;
  RowSet dropped = {};  // if there is one file
};

// The moves must last as long as `files`.
std::vector<PendingFile> MoveRows(const TableSnapshot& snapshot, const std::vector<Move>& moves, AttemptFiles& files,
                                  const Runtime& runtime);

// Refreshes, and takes every file out of the table. It holds only while nobody changes them or adds another.
TableEdit RemoveAllFiles(Table& table);

}  // namespace lakefeed
