#include "table/iceberg/move/metadata_mover.h"

#include <algorithm>

namespace lakefeed::iceberg {

void MetadataMover::TakeInventory(const Metadata& table, const NamedFileVisitor& visit) {
  found_ =
      inventory_.Visit(table, terms_.is_current_only ? FileInventory::Scope::kHead : FileInventory::Scope::kAll, visit);
}

std::optional<int64_t> MetadataMover::MoveManifest(const std::string& path) const {
  bool is_whole = true;
  std::string bytes;
  access_.Decoding(path, [&] {
    bytes = PatchManifest(access_.Read(path), [&](EntryFile& file) { is_whole &= files_.Move(file); });
  });
  if (!is_whole) return std::nullopt;
  files_.Write(files_.NewPath(path), bytes);
  return std::ssize(bytes);
}

bool MetadataMover::MoveList(const Json& snapshot) const {
  const std::string list = MemberOr<std::string>(snapshot, "manifest-list", "");
  if (list.empty())
    return std::ranges::all_of(snapshot.at("manifests"),
                               [&](const Json& path) { return manifest_bytes_.contains(path); });
  bool is_whole = true;
  std::string bytes;
  access_.Decoding(list, [&] {
    bytes = PatchManifestList(access_.Read(list), [&](std::string& path, int64_t& length) {
      const auto moved = manifest_bytes_.find(path);
      is_whole &= moved != manifest_bytes_.end();
      if (is_whole) std::tie(path, length) = std::pair(files_.NewPath(path), moved->second);
    });
  });
  if (is_whole) files_.Write(files_.NewPath(list), bytes);
  return is_whole;
}

void MetadataMover::MoveSnapshots(const Metadata& table, const SizeFinder& size_of) {
  files_.MoveDeletes(table, found_.position_files, size_of);
  const std::vector<std::string> manifests(std::from_range, found_.manifests);
  std::vector<std::optional<int64_t>> sizes(manifests.size());
  ParallelFor(manifests.size(), terms_.transfers, [&](size_t i) { sizes[i] = MoveManifest(manifests[i]); });
  for (size_t i = 0; i < manifests.size(); ++i) {
    if (const auto& bytes = sizes[i]) {
      manifest_bytes_[manifests[i]] = *bytes;
      inventory_.Finish(manifests[i]);
    }
  }
  std::vector<char> are_whole(found_.snapshots.size());
  ParallelFor(are_whole.size(), terms_.transfers,
              [&](size_t i) { are_whole[i] = static_cast<char>(MoveList(*found_.snapshots[i])); });
  if (terms_.is_current_only && !found_.snapshots.empty()) snapshots_.clear();
  for (size_t i = 0; i < are_whole.size(); ++i) {
    const Json& snapshot = *found_.snapshots[i];
    if (are_whole[i] == 0) continue;
    snapshots_.insert(IdOf(snapshot));
    if (Member(snapshot, "manifest-list").is_string() && !terms_.is_current_only)
      inventory_.Finish(snapshot["manifest-list"]);
  }
}

void MetadataMover::MoveProperties(Json& properties) const {
  for (const auto& [key, value] : properties.items()) {
    if (std::ranges::contains(kDataFolderProperties, key)) value = files_.NewFolder(value, "data");
    if (key == kMetadataFolderProperty) value = files_.NewFolder(value, "metadata");
    if (const auto change = terms_.new_properties.find(key); change != terms_.new_properties.end())
      value = change->second;
  }
}

Json MetadataMover::MoveJson(const Metadata& version) const {
  if (version.Head() != nullptr && !snapshots_.contains(IdOf(*version.Head()))) return {};
  Json json = version.json();
  json["location"] = files_.PathOfKey("");
  json["metadata-log"] = Json::array();
  if (json.contains("properties")) MoveProperties(json["properties"]);
  std::set<int64_t> left_behind;
  for (const Json& snapshot : Member(json, "snapshots")) {
    if (!snapshots_.contains(IdOf(snapshot))) left_behind.insert(IdOf(snapshot));
  }
  RemoveSnapshots(left_behind, json);
  if (Member(json, "refs").is_object())
    std::erase_if(json["refs"].get_ref<Json::object_t&>(),
                  [&](const auto& ref) { return left_behind.contains(IdOf(ref.second)); });
  for (size_t i = 0; i < Member(json, "snapshots").size(); ++i) {
    Json& snapshot = json["snapshots"][i];
    if (Member(snapshot, "manifest-list").is_string())
      snapshot["manifest-list"] = files_.NewPath(snapshot["manifest-list"]);
    for (size_t j = 0; j < Member(snapshot, "manifests").size(); ++j)
      snapshot["manifests"][j] = files_.NewPath(snapshot["manifests"][j]);
  }
  for (const char* list : kStatisticsLists) {
    if (!Member(json, list).is_array()) continue;
    std::erase_if(json[list].get_ref<Json::array_t&>(),
                  [&](const Json& file) { return !files_.IsWhole(file.at("statistics-path")); });
    for (Json& file : json[list]) file["statistics-path"] = files_.NewPath(file["statistics-path"]);
  }
  return json;
}

}  // namespace lakefeed::iceberg
