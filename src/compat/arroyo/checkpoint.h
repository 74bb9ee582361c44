#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "compat/arroyo/sink_state.h"
#include "storage/runtime.h"

namespace lakefeed::arroyo {

// One of an operator's state tables.
struct StateTable {
  std::string description;
  int64_t version = 0;
  bool has_state = false;
  // Of a global table only.
  std::vector<std::string> files;
  std::vector<std::string> commits;  // by subtask
};

struct Operator {
  std::string id;
  int64_t parallelism = 0;
  std::map<std::string, StateTable> tables;
  std::string where;  // the file that describes it
};

struct Checkpoint {
  std::shared_ptr<ObjectStore> store;  // at its folder
  std::string job;
  int64_t epoch = 0;
  int64_t start_ms = 0;
  int64_t finish_ms = 0;
  int64_t stored_ms = 0;  // when the store got its last file
  std::vector<Operator> operators;
  bool is_committed = false;  // surely; only the leader layout records that
  std::string newer;          // the job's newest checkpoint, if that is another

  // The values in one of its global tables. Throws kData.
  std::vector<StateValue> Read(const Operator& owner, const std::string& table) const;
};

// `place` is a checkpoint's folder, its metadata file, or a job's folder, which stands for its newest checkpoint.
// Throws kConfig if there is none, and kData if its metadata is damaged.
Checkpoint OpenCheckpoint(const Location& place, const StorageOptions& storage, const Runtime& runtime);

// For OperatorCheckpointMetadata. Throws DamagedFile.
Operator DecodeOperator(std::string_view bytes, int64_t epoch);

// Runs `work`, and turns a DamagedFile into an error that names this file of a checkpoint.
void Decoding(std::string_view where, const std::function<void()>& work);

}  // namespace lakefeed::arroyo
