#include "table/iceberg/maintain/neighbours.h"

#include "table/table.h"

namespace lakefeed::iceberg {
namespace {

std::optional<Metadata> TryToRead(ObjectStore& store, const std::string& key) {
  std::optional<Metadata> metadata;
  if (const auto bytes = store.Get(key)) DamageIn([&] { metadata = Metadata::Parse(*bytes, store.Describe(key)); });
  return metadata;
}

}  // namespace

bool HoldsTable(const Location& folder, Committer& committer, FileAccess& access) {
  ObjectStore& store = *access.StoreAt(folder);
  const std::vector<std::string> formats = TableFormatsIn(store);
  if (formats != std::vector<std::string>{"iceberg"}) return !formats.empty();
  return ListUntil(store, {.folder = "metadata/", .keys_only = true}, [&](const ObjectInfo& file) {
    return !TableFormatMarkedBy(file.key).empty() && !IsOfFailedCreation(store, file.key, committer);
  });
}

bool IsOfFailedCreation(ObjectStore& store, const std::string& key, Committer& committer) {
  if (!BaseName(key).starts_with("00000-") || committer.MayHold(key)) return false;
  const auto first = TryToRead(store, key);
  return !first || first->Property(kCreatedProperty);
}

std::optional<std::string> TableUuidIn(ObjectStore& store, const std::string& key) {
  return TryToRead(store, key).transform([](const Metadata& metadata) {
    return MemberOr<std::string>(metadata.json(), "table-uuid", "");
  });
}

}  // namespace lakefeed::iceberg
