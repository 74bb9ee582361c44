#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "progress/attempt.h"
#include "table/edit.h"
#include "target/partitioned_writer.h"
#include "target/target.h"

namespace lakefeed {

// The writer and the attempt that a file's name starts with, unless its format has names of its own.
std::optional<std::pair<std::string, Attempt>> AttemptInName(std::string_view name);
// Also by those names; nothing for a file of another writer.
std::optional<Attempt> AttemptOfFile(Table& table, const std::string& writer, std::string_view key);
// Removes a writer's files and uploads that have lost. The filter is given only those names of data files that are
// ours: in a format's own, a later file may bear the attempt of an earlier one.
void RemoveAttemptFiles(Table& table, const std::string& writer, const FileFilter& has_lost);

// All the data files of one attempt at a commit.
class AttemptFiles {
 public:
  // Writes nothing yet. Throws as Table::PlanAppend.
  AttemptFiles(Table& table, const Schema& incoming, Operation operation, const TargetConfig& config,
               const std::string& writer, Attempt attempt, const Runtime& runtime);

  const TableAppend& append() const { return *append_; }
  // For rows of one of the append's layouts; with `from`, for moved rows that start with that file's. Such writers
  // share their memory among the threads. Thread-safe.
  PartitionedWriter& NewWriter(const WriteLayout& layout, const DataFile* from = nullptr);

  // Both as SharedAttempt's.
  std::string Share(std::optional<Attempt> previous);
  void Join(const std::string& ticket, std::optional<Attempt> previous, std::optional<TaskTry> task);

  // Both as AttemptWriter's.
  void Discard();
  CommitOutcome Commit(const std::vector<PendingFile>& files, const TableEdit& edit, std::optional<Attempt> previous,
                       bool accepts_history, const CommitProperties& properties);

 private:
  class DataFileWriter;

  Table& table_;
  const Operation operation_;
  std::unique_ptr<TableAppend> append_;
  MarkerChange marker_;
  std::string name_prefix_;
  PageCodec codec_;
  PartitionedWriter::Options options_;
  int threads_;
  std::mutex mutex_;
  int files_started_ = 0;
  int files_end_ = INT32_MAX;
  std::vector<std::string> keys_to_discard_;
  std::deque<PartitionedWriter> writers_;
};

}  // namespace lakefeed
