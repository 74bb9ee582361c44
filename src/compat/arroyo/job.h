#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compat/arroyo/checkpoint.h"
#include "compat/arroyo/findings.h"

namespace lakefeed::arroyo {

// Stands for the records of a file that was read to its end.
inline constexpr int64_t kFinished = INT64_MAX;

// By path: the lines, or Parquet batches, that were read.
using RecordsRead = std::map<std::string, int64_t>;

struct JobSource {
  std::string id;
  std::string table;                 // its name in Arroyo's SQL
  std::optional<RecordsRead> files;  // if it is a filesystem source
};

// What a checkpoint holds for one filesystem sink.
struct Job {
  std::string sink_id;
  SinkState sink;
  std::vector<JobSource> sources;
};

// `sink` is an operator's id or its table's name, and may be empty if the job has one filesystem sink. Throws kConfig
// if that finds none, and kData for damage.
Job ReadJob(const Checkpoint& checkpoint, const std::string& sink, Findings& findings);

// Keeps the greatest progress for each path, since subtasks repeat one another's old entries. Throws kData.
RecordsRead DecodeSource(const std::vector<StateValue>& values);

}  // namespace lakefeed::arroyo
