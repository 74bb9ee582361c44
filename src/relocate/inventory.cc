#include "relocate/inventory.h"

#include <algorithm>

#include "format/parquet/parquet_reader.h"

namespace lakefeed::relocate {

void Inventory::Add(const NamedFile& named) {
  const Location place = access_.Locate(named.path);
  std::optional<std::string> inside = placement_.KeyInside(place);
  File file{.need = named.need, .carriage = named.carriage, .is_parquet = named.is_parquet, .is_outside = !inside};
  if (!inside || placement_.root().Child(*inside) != place) file.elsewhere = place.ToString();
  std::string key = inside ? std::move(*inside) : placement_.KeyOf(place);

  const std::scoped_lock lock(mutex_);
  Entry& entry = *files_.try_emplace(std::move(key), file).first;
  File& known = entry.second;
  if (known.elsewhere != file.elsewhere && PlaceOf(entry).Resolved() != place.Resolved()) {
    throw Error(ErrorKind::kConfig,
                "the table names both {} and {}, which would get one place; map its old location to the folder that "
                "holds its metadata",
                PlaceOf(entry).ToString(), place.ToString());
  }
  const bool is_unusable = !known.object || !known.fault.empty() || !named.fault.empty();
  if (known.carriage == Carriage::kGrowing || (is_unusable && named.need > known.need)) known.is_done = false;
  known.need = std::max(known.need, named.need);
  if (known.recorded_bytes < 0) known.recorded_bytes = named.bytes;
  if (known.rows < 0) known.rows = named.rows;
  if (!named.fault.empty()) known.fault = named.fault;
}

std::vector<Inventory::Entry*> Inventory::Look() {
  std::vector<Entry*> open;
  for (Entry& entry : files_) {
    if (entry.second.is_done) continue;
    entry.second.object.reset();
    open.push_back(&entry);
  }
  std::ranges::sort(open, {}, [](const Entry* entry) -> const std::string& { return entry->first; });
  bool is_listed = open.size() > kLookupsMax;
  try {
    const auto collect = [&](ObjectInfo object) {
      File* const file = Find(std::exchange(object.key, {}));
      if (file != nullptr && !file->is_done && file->elsewhere.empty()) file->object = std::move(object);
    };
    if (is_listed) access_.StoreAt(placement_.root())->List({}, collect);
  } catch (const Error& error) {
    // Some catalogs' stores allow no listing.
    if (error.kind() != ErrorKind::kConfig) throw;
    is_listed = false;
  }
  ParallelFor(open.size(), kRequestConcurrency, [&](size_t i) {
    File& file = open[i]->second;
    if (file.object || (is_listed && file.elsewhere.empty() && file.need < Need::kHistory)) return;
    const Location place = PlaceOf(*open[i]);
    try {
      const auto [store, key] = access_.Reach(place);
      file.object = store->Stat(key);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kConfig) throw;
      if (file.need == Need::kOptional) return;
      throw Error(ErrorKind::kConfig,
                  "the table names the file {}, but {}. If it is elsewhere now, pass --map-path OLD=NEW",
                  place.ToString(), error.what());
    }
    if (file.object) file.object->key = {};
  });
  return open;
}

void Inventory::DropUndone() {
  std::erase_if(files_, [](const Entry& entry) { return !entry.second.is_done; });
}

Inventory::File* Inventory::Find(const std::string& key) {
  const auto found = files_.find(key);
  return found == files_.end() ? nullptr : &found->second;
}

void Inventory::ForEach(const std::function<void(const Entry&)>& visit) const { std::ranges::for_each(files_, visit); }

Location Inventory::PlaceOf(const Entry& entry) const {
  return entry.second.elsewhere.empty() ? placement_.root().Child(entry.first)
                                        : Location::Parse(entry.second.elsewhere);
}

std::pair<std::shared_ptr<ObjectStore>, ObjectInfo> Inventory::Reach(const Entry& entry) const {
  ObjectInfo object = entry.second.object.value_or(ObjectInfo());
  std::shared_ptr<ObjectStore> store;
  std::tie(store, object.key) = access_.Reach(PlaceOf(entry));
  return {std::move(store), std::move(object)};
}

int64_t Inventory::CountRows(const Entry& entry, bool decodes) const {
  const auto [store, object] = Reach(entry);
  ParquetReader reader(store->Open(object), object.size, {.exact = true});
  int64_t rows = 0;
  for (int group = 0; group < reader.row_groups(); ++group) {
    if (decodes && !reader.schema().fields.empty()) {
      reader.Read(group, 4 * kMiB, [&](const RowBatch& batch) { rows += LengthOf(batch); });
    } else {
      rows += reader.RowsIn(group);
    }
  }
  return rows;
}

std::string DescribeMismatch(int64_t found, int64_t recorded, std::string_view unit) {
  return fmt::format("has {}, where the table records {}", CountOf(found, unit), FormatCount(recorded));
}

}  // namespace lakefeed::relocate
