#pragma once

#include "storage/object_store.h"
#include "target/files/record.h"
#include "target/partitioned_writer.h"
#include "target/target_config.h"

// Which columns go into plain files, and which into the names of their folders.
namespace lakefeed::files {

// The columns that a record remembers, as a source or SQL would give them.
Schema ColumnsIn(const Record& record);

// The configured partitions, or else the recorded ones. Throws kConfig if they differ.
std::vector<PartitionField> PartitionsOf(const TargetConfig& config, const Record& record);

// Whether the Parquet files already in the folder store a partition column inside, as Arroyo's do. Looks at one file.
bool HoldsPartitionColumns(ObjectStore& folder, const TargetConfig& config);

// Plans the columns and partitions of the files for rows of `incoming`. Earlier columns keep their places and types, so
// that a reader can take all files as one table, unless `config.columns` declares others. Throws kConfig if the rows or
// the partitions do not suit.
WriteLayout LayOut(const Schema& incoming, const TargetConfig& config, const Record& record,
                   bool stores_partition_columns);

// The folder of a partition, as Hive spells it, or the reason why it can have none. A small file's key first reaches
// the store after its commit, so every name that a store might refuse is refused here.
PartitionedWriter::Folder FolderOf(const WriteLayout& layout, const std::vector<Scalar>& partition,
                                   const Location& root);

}  // namespace lakefeed::files
