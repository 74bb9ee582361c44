#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json_fwd.h"
#include "format/types.h"
#include "storage/object_store.h"

// The files of `_delta_log`: their names, and the actions in them.
namespace lakefeed::delta {

inline constexpr std::string_view kLogFolder = "_delta_log/";
inline constexpr std::string_view kSidecarFolder = "_delta_log/_sidecars/";
inline constexpr std::string_view kLastCheckpointKey = "_delta_log/_last_checkpoint";

std::string CommitKey(int64_t version);
std::string CheckpointKey(int64_t version);
// The version that a log file's name starts with.
std::optional<int64_t> VersionOf(std::string_view key);

// The log's own files from this version on, in order.
std::vector<ObjectInfo> ListLog(ObjectStore& store, int64_t from_version, bool keys_only);
// The keys of all of them, unless they are too many for one request.
std::optional<std::vector<ObjectInfo>> ListShortLog(ObjectStore& store);

struct Checkpoint {
  int64_t version = -1;  // -1 for none
  std::vector<std::string> keys;
};

// The checkpoints in a listing that have all their parts, oldest first; and the newest up to a version.
std::vector<Checkpoint> WholeCheckpoints(const std::vector<ObjectInfo>& listing);
Checkpoint NewestCheckpoint(const std::vector<ObjectInfo>& listing, int64_t version_max = INT64_MAX);

// What `_last_checkpoint` says, if it is there and can be read.
struct CheckpointHint {
  int64_t version = -1;
  int64_t actions = 0;
};
CheckpointHint ReadCheckpointHint(ObjectStore& store);

enum class Actions { kOfTable, kOfFiles, kAll };
// Takes the action's name, such as "add", and its body.
using ActionVisitor = std::function<void(const std::string& name, Json& body)>;

// `where` names the commit in errors, which are kData.
void VisitCommit(std::string_view text, std::string_view where, Actions which, const ActionVisitor& visit);
// Follows sidecars. Throws ObjectChanged if a part is gone, and kData if one is damaged.
void VisitCheckpoint(ObjectStore& store, const Checkpoint& checkpoint, Actions which, const ActionVisitor& visit);

// One struct column for each action that a classic checkpoint holds.
const Schema& CheckpointSchema();

}  // namespace lakefeed::delta
