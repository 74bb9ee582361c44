#include "storage/object_store.h"

#include <algorithm>

#include "base/buffer.h"
#include "base/checksum.h"
#include "base/units.h"
#include "storage/byte_stream.h"

namespace lakefeed {
namespace {

constexpr int kUnknownOutcomesMax = 5;
constexpr int kUpdateRacesMax = 20;

class BytesReader final : public ObjectReader {
 public:
  explicit BytesReader(std::string_view bytes) : bytes_(bytes) {}
  void ReadAt(int64_t offset, std::span<char> out) override { bytes_.copy(out.data(), out.size(), offset); }

 private:
  std::string_view bytes_;
};

}  // namespace

void ObjectStore::DeleteIfUnchanged(const ObjectInfo& listed) {
  if (const auto now = Stat(listed.key); now && now->IsSameAs(listed)) Delete(listed.key);
}

std::vector<ObjectInfo> ListSorted(ObjectStore& store, const ListOptions& options) {
  std::vector<ObjectInfo> objects;
  store.List(options, [&](ObjectInfo object) { objects.push_back(std::move(object)); });
  std::ranges::sort(objects, {}, &ObjectInfo::key);
  return objects;
}

bool ListUntil(ObjectStore& store, const ListOptions& options, const std::function<bool(ObjectInfo)>& is_enough) {
  struct Enough : std::exception {};
  try {
    store.List(options, [&](ObjectInfo object) {
      if (is_enough(std::move(object))) throw Enough();
    });
    return false;
  } catch (const Enough&) {
    return true;
  }
}

bool CreateObject(ObjectStore& store, std::string_view key, std::string_view bytes) {
  for (int attempt = 0; attempt < kUnknownOutcomesMax; ++attempt) {
    if (store.PutIfAbsent(key, bytes) == PutOutcome::kCreated) return true;
    if (const auto stored = store.Get(key)) return *stored == bytes;
  }
  throw Error(ErrorKind::kUnavailable, "cannot write {}: the store does not answer; try again later",
              store.Describe(key));
}

void UpdateObject(ObjectStore& store, std::string_view key, const ObjectChange& change) {
  for (int attempt = 0; attempt < kUpdateRacesMax; ++attempt) {
    const auto listed = store.Stat(key);
    const auto changed = change(listed ? store.Get(key) : std::nullopt);
    if (!changed) return;
    if ((listed ? store.PutIfUnchanged(*listed, *changed) : store.PutIfAbsent(key, *changed)) == PutOutcome::kCreated)
      return;
  }
  throw Error(ErrorKind::kUnavailable,
              "cannot write {}: it keeps changing, or the store does not answer; try again later", store.Describe(key));
}

std::shared_ptr<ObjectReader> ReaderOfBytes(std::string_view bytes) { return std::make_shared<BytesReader>(bytes); }

void RequireConditionalPuts(ObjectStore& store, std::string_view key, std::string_view bytes) {
  for (int attempt = 0; attempt < 2 * kUnknownOutcomesMax; ++attempt) {
    // A store that accepts a plain put, and still never answers the conditional one, is not just down.
    if (attempt == kUnknownOutcomesMax) store.Put(key, bytes);
    const PutOutcome outcome = store.PutIfAbsent(key, bytes);
    if (outcome == PutOutcome::kTaken) return;
    if (outcome == PutOutcome::kCreated) break;
  }
  throw Error(ErrorKind::kConfig,
              "the store at {} ignores the create-if-absent condition (If-None-Match: *), so two writers could "
              "overwrite each other's commits; use a store or a version of it that supports conditional writes",
              store.root().ToString());
}

uint64_t ChecksumOf(std::shared_ptr<ObjectReader> object, int64_t bytes) {
  const auto stream = ReadRange(std::move(object), {.end = bytes});
  Buffer block;
  uint64_t crc = 0;
  while (const size_t count = stream->Read({block.Room(kMiB), kMiB})) crc = Crc64(crc, {block.data(), count});
  return crc;
}

void CopyObject(ObjectStore& from, const ObjectInfo& object, ObjectStore& to, std::string_view key) {
  if (to.CopyFrom(from, object, key)) return;
  const auto stream =
      ReadRange(from.Open(object), {.end = object.size, .ahead_until = from.root().is_local() ? 0 : object.size});
  const auto upload = to.StartUpload(key);
  upload->Expect(object.size);
  Buffer chunk;
  char* const bytes = chunk.Room(kMiB);
  while (const size_t count = stream->Read({bytes, kMiB})) upload->Append({bytes, count});
  upload->Finish();
}

}  // namespace lakefeed
