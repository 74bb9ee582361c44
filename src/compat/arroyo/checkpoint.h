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
  // `files` and `commits` are filled only for a global table.
  std::vector<std::string> files;
  std::vector<std::string> commits;  // by subtask
};

// One operator of an Arroyo job, as a checkpoint describes it.
struct Operator {
  std::string id;
  int64_t parallelism = 0;
  std::map<std::string, StateTable> tables;
  std::string where;  // the file that describes the operator, for messages
};

// The metadata of one of Arroyo's checkpoints.
struct Checkpoint {
  std::shared_ptr<ObjectStore> store;  // rooted at the checkpoint's folder
  std::string job;
  int64_t epoch = 0;
  int64_t start_ms = 0;
  int64_t finish_ms = 0;
  int64_t stored_ms = 0;  // when the store got the checkpoint's last file
  std::vector<Operator> operators;
  bool is_committed = false;  // known to be committed; only the leader layout records that
  std::string newer;          // the job's newest checkpoint, if that is another

  // Reads the values in one of an operator's global tables. Throws kData if they are damaged.
  std::vector<StateValue> Read(const Operator& owner, const std::string& table) const;
};

// Reads a checkpoint's metadata. `place` is a checkpoint's folder, its metadata file, or a job's folder, which stands
// for its newest checkpoint. Throws kConfig if there is no checkpoint, and kData if its metadata is damaged.
Checkpoint OpenCheckpoint(const Location& place, const StorageOptions& storage, const Runtime& runtime);

// Decodes Arroyo's protobuf message OperatorCheckpointMetadata. Throws DamagedFile, also if it is of another epoch.
Operator DecodeOperator(std::string_view bytes, int64_t epoch);

// Runs `work`, and turns a DamagedFile into a kData error that names `where` as a damaged file of the checkpoint.
void Decoding(std::string_view where, const std::function<void()>& work);

}  // namespace lakefeed::arroyo
