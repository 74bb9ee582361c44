#include "compat/arroyo/checkpoint.h"

#include <algorithm>

#include "base/text.h"
#include "compat/arroyo/checkpoint_folder.h"
#include "compat/arroyo/table_file.h"
#include "compat/arroyo/wire.h"

namespace lakefeed::arroyo {
namespace {

constexpr int64_t kGlobalTable = 1;
constexpr std::string_view kCommittedFile = "committed.json";
constexpr std::string_view kOperatorPrefix = "operator-";
constexpr std::string_view kTablePrefix = "table-";

// The numbers of protobuf fields.
namespace metadata {
constexpr int kJob = 1, kEpoch = 2, kStart = 4, kFinish = 5, kOperatorIds = 6;
}
namespace manifest {
constexpr int kJob = 2, kEpoch = 4, kStart = 6, kFinish = 7, kNeedsCommit = 8, kOperators = 10, kParent = 11;
}
namespace operator_metadata {
constexpr int kHeader = 1, kTableStates = 13, kTableConfigs = 14;
constexpr int kId = 2, kEpoch = 3, kParallelism = 6;  // in the header
}  // namespace operator_metadata
namespace table {
constexpr int kType = 1, kContent = 2, kVersion = 3;
constexpr int kDescription = 2;          // in a global table's config
constexpr int kFiles = 1, kCommits = 2;  // in its state
}  // namespace table
constexpr int kMapKey = 1, kMapValue = 2;

std::string TextOf(std::string_view bytes) {
  if (!IsUtf8(bytes)) throw DamagedFile("a name is not UTF-8");
  return std::string(bytes);
}

std::string Fetch(ObjectStore& store, std::string_view key) {
  auto bytes = store.Get(key);
  if (!bytes) throw DamagedFile("it is missing");
  return std::move(*bytes);
}

void ReadHeader(const Message& message, const std::array<int, 4>& fields, Checkpoint& checkpoint) {
  checkpoint.job = TextOf(message.Bytes(fields[0]));
  checkpoint.epoch = message.Number(fields[1]);
  checkpoint.start_ms = message.Number(fields[2]) / 1000;
  checkpoint.finish_ms = message.Number(fields[3]) / 1000;
  if (checkpoint.job.empty() || checkpoint.epoch == 0) throw DamagedFile("it lacks its job or its epoch");
}

void ReadMetadata(std::string_view bytes, Checkpoint& checkpoint) {
  const Message message(bytes);
  ReadHeader(message, {metadata::kJob, metadata::kEpoch, metadata::kStart, metadata::kFinish}, checkpoint);
  for (const std::string_view id : message.Repeated(metadata::kOperatorIds)) {
    if (id.contains('/')) throw DamagedFile("an operator is named '{}'", Excerpt(id));
    const std::string key = fmt::format("{}{}/{}", kOperatorPrefix, TextOf(id), kMetadataFile);
    const std::string where = checkpoint.store->Describe(key);
    Decoding(where, [&] {
      Operator& added =
          checkpoint.operators.emplace_back(DecodeOperator(Fetch(*checkpoint.store, key), checkpoint.epoch));
      added.where = where;
      if (added.id != id) throw DamagedFile("it belongs to another operator");
    });
  }
}

// The files that a parent had yet to commit are not in its child.
void RequireCommitted(const Location& parent, const StorageOptions& storage, const Runtime& runtime) {
  const auto store = runtime.Open(parent, storage);
  if (store->Stat(kCommittedFile)) return;
  Decoding(store->Describe(kManifestFile), [&] {
    if (Message(store->Get(kManifestFile).value_or("")).Number(manifest::kNeedsCommit) == 0) return;
    throw Error(ErrorKind::kData,
                "the checkpoint follows {}, whose commit never ended; resume the job in Arroyo, stop it with a new "
                "checkpoint, and import that",
                parent.ToString());
  });
}

void ReadManifest(std::string_view bytes, const StorageOptions& storage, const Runtime& runtime,
                  Checkpoint& checkpoint) {
  const Message message(bytes);
  ReadHeader(message, {manifest::kJob, manifest::kEpoch, manifest::kStart, manifest::kFinish}, checkpoint);
  for (const std::string_view each : message.Repeated(manifest::kOperators))
    checkpoint.operators.emplace_back(DecodeOperator(each, checkpoint.epoch)).where =
        checkpoint.store->Describe(kManifestFile);
  checkpoint.is_committed = checkpoint.store->Stat(kCommittedFile).has_value();
  const auto job = JobFolderOf(checkpoint.store->root());
  if (const std::string parent = TextOf(message.Bytes(manifest::kParent)); job && !parent.empty())
    RequireCommitted(FolderOfReference(*job, parent), storage, runtime);
}

// Protobuf that is cut between two fields still decodes, so the metadata is checked against the files beside it.
void RequireAllNamed(const Checkpoint& checkpoint) {
  if (checkpoint.operators.empty()) throw DamagedFile("it names no operator");
  checkpoint.store->List({.keys_only = true}, [&](const ObjectInfo& object) {
    const std::vector<std::string_view> path = SplitText(object.key, '/');
    if (path.size() != 2 || !path[0].starts_with(kOperatorPrefix)) return;
    const auto owner = std::ranges::find(checkpoint.operators, path[0].substr(kOperatorPrefix.size()), &Operator::id);
    if (owner == checkpoint.operators.end()) throw DamagedFile("it leaves out the {}", path[0]);
    const auto is_its_file = [&](const auto& table) {
      return path[1].starts_with(fmt::format("{}{}-", kTablePrefix, table.first));
    };
    Decoding(owner->where, [&] {
      if (path[1].starts_with(kTablePrefix) && std::ranges::none_of(owner->tables, is_its_file))
        throw DamagedFile("it leaves out {}", object.key);
    });
  });
}

// False if the folder is not a checkpoint's.
bool Load(const Location& folder, const StorageOptions& storage, const Runtime& runtime, Checkpoint& checkpoint) {
  checkpoint.store = runtime.Open(folder, storage);
  for (const std::string_view name : {kMetadataFile, kManifestFile}) {
    const auto object = checkpoint.store->Stat(name);
    if (!object) continue;
    checkpoint.stored_ms = object->modified_ms;
    Decoding(checkpoint.store->Describe(name), [&] {
      const std::string bytes = Fetch(*checkpoint.store, name);
      name == kMetadataFile ? ReadMetadata(bytes, checkpoint) : ReadManifest(bytes, storage, runtime, checkpoint);
      RequireAllNamed(checkpoint);
    });
    return true;
  }
  return false;
}

}  // namespace

void Decoding(std::string_view where, const std::function<void()>& work) {
  try {
    work();
  } catch (const DamagedFile& damage) {
    throw Error(ErrorKind::kData, "the checkpoint is damaged at {}: {}; restore that file", where, damage.what());
  }
}

Operator DecodeOperator(std::string_view bytes, int64_t epoch) {
  const Message message(bytes);
  const Message header(message.Bytes(operator_metadata::kHeader));
  Operator result{.id = TextOf(header.Bytes(operator_metadata::kId)),
                  .parallelism = header.Number(operator_metadata::kParallelism)};
  if (result.id.empty() || header.Number(operator_metadata::kEpoch) != epoch)
    throw DamagedFile("it does not describe an operator at the epoch {}", epoch);
  for (const std::string_view each : message.Repeated(operator_metadata::kTableConfigs)) {
    const Message entry(each);
    const Message config(entry.Bytes(kMapValue));
    result.tables[TextOf(entry.Bytes(kMapKey))] = {
        .description = TextOf(Message(config.Bytes(table::kContent)).Bytes(table::kDescription)),
        .version = config.Number(table::kVersion)};
  }
  for (const std::string_view each : message.Repeated(operator_metadata::kTableStates)) {
    const Message entry(each);
    const auto found = result.tables.find(TextOf(entry.Bytes(kMapKey)));
    if (found == result.tables.end()) throw DamagedFile("it does not describe a table that it has");
    const Message state(entry.Bytes(kMapValue));
    const Message content(state.Bytes(table::kContent));
    found->second.has_state = !content.Repeated(table::kFiles).empty();
    if (state.Number(table::kType) != kGlobalTable) continue;
    for (const std::string_view file : content.Repeated(table::kFiles)) found->second.files.push_back(TextOf(file));
    for (const std::string_view commit : content.Repeated(table::kCommits))
      found->second.commits.emplace_back(Message(commit).Bytes(kMapValue));
  }
  return result;
}

std::vector<StateValue> Checkpoint::Read(const Operator& owner, const std::string& table) const {
  std::vector<StateValue> values;
  // A global table inherits no file, so the checkpoint can be read wherever it was copied to.
  const std::string folder = fmt::format("{}{}/", kOperatorPrefix, owner.id);
  for (const std::string& path : owner.tables.at(table).files) {
    const std::string key = fmt::format("{}{}", folder, BaseName(path));
    Decoding(owner.where, [&] {
      if (!path.ends_with(fmt::format("checkpoint-{:07}/{}", epoch, key)))
        throw DamagedFile("it names {}, which is not in this checkpoint", path);
    });
    const std::string where = store->Describe(key);
    Decoding(where, [&] { values.append_range(ReadTableFile(Fetch(*store, key), where)); });
  }
  return values;
}

Checkpoint OpenCheckpoint(const Location& place, const StorageOptions& storage, const Runtime& runtime) {
  const bool is_inside =
      place.Name() == kMetadataFile || place.Name() == kManifestFile || place.Name() == "checkpoints";
  const Location folder = is_inside ? place.Parent() : place;
  Checkpoint checkpoint;
  if (Load(folder, storage, runtime, checkpoint)) {
    const auto job = JobFolderOf(folder);
    if (const auto newest = job ? FindNewest(*job, storage, runtime) : std::nullopt; newest && newest != folder)
      checkpoint.newer = newest->ToString();
    return checkpoint;
  }
  const auto newest = FindNewest(folder, storage, runtime);
  if (!newest) {
    throw Error(ErrorKind::kConfig,
                "{} holds no whole checkpoint of Arroyo's; give the job's folder, which has `checkpoints` or `epochs` "
                "in it, or a folder such as checkpoint-0000042 that has the file {} or {}",
                place.ToString(), kMetadataFile, kManifestFile);
  }
  Decoding(newest->Child(kManifestFile).ToString(), [&] {
    if (!Load(*newest, storage, runtime, checkpoint)) throw DamagedFile("it is missing");
  });
  return checkpoint;
}

}  // namespace lakefeed::arroyo
