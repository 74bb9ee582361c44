#include "compat/arroyo/checkpoint_folder.h"

#include <map>

#include "base/json.h"
#include "compat/arroyo/checkpoint.h"

namespace lakefeed::arroyo {
namespace {

// The files and subfolders `<folder><prefix><epoch><suffix>`, newest first.
std::map<int64_t, std::string, std::greater<>> ListEpochs(ObjectStore& store, const std::string& folder,
                                                          std::string_view prefix, std::string_view suffix) {
  std::map<int64_t, std::string, std::greater<>> keys;
  const auto collect = [&](const std::string& key) {
    std::string_view name = std::string_view(key).substr(folder.size());
    if (!name.starts_with(prefix) || !name.ends_with(suffix)) return;
    name.remove_prefix(prefix.size());
    if (const auto epoch = ParseInteger(name.substr(0, name.size() - suffix.size()))) keys[*epoch] = key;
  };
  store.List({.folder = folder, .on_folder = collect, .keys_only = true},
             [&](const ObjectInfo& object) { collect(object.key); });
  return keys;
}

}  // namespace

std::optional<Location> FindNewest(const Location& job, const StorageOptions& storage, const Runtime& runtime) {
  const auto store = runtime.Open(job, storage);
  // Generations may compete for an epoch. Its record names the winner, and nothing is committed without one.
  if (const auto records = ListEpochs(*store, "epochs/", "epoch-", ".record"); !records.empty()) {
    const std::string& key = records.begin()->second;
    Location folder;
    Decoding(store->Describe(key), [&] {
      const Json record = TryParseJson(store->Get(key).value_or(""));
      const Json& reference = Member(record, "checkpoint_ref");
      if (Member(record, "version") != 1 || !reference.is_string())
        throw DamagedFile("it is not an epoch record of version 1");
      folder = FolderOfReference(job, reference.get<std::string>());
    });
    return folder;
  }
  // The metadata is written last.
  for (const auto& [epoch, folder] : ListEpochs(*store, "checkpoints/", "checkpoint-", "/")) {
    if (store->Stat(fmt::format("{}{}", folder, kMetadataFile))) return job.Child(folder.substr(0, folder.size() - 1));
  }
  return std::nullopt;
}

std::optional<Location> JobFolderOf(const Location& checkpoint) {
  if (checkpoint.Parent().Name() != "checkpoints") return std::nullopt;
  const Location above = checkpoint.Parent().Parent();
  return above.Parent().Name() == "generations" ? above.Parent().Parent() : above;
}

Location FolderOfReference(const Location& job, std::string_view reference) {
  const size_t start = reference.rfind("/generations/");
  if (start == std::string_view::npos || BaseName(reference) != kManifestFile || reference.contains("/../"))
    throw DamagedFile("'{}' does not name a checkpoint", reference);
  return job.Child(reference.substr(start + 1)).Parent();
}

}  // namespace lakefeed::arroyo
