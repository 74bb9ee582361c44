#include "relocate/destination.h"

#include <algorithm>

#include "base/json.h"
#include "base/sealed_json.h"
#include "base/text.h"
#include "table/table.h"

namespace lakefeed::relocate {
namespace {

constexpr SealedJson kStoredRecord = {"relocation", 1};

std::string_view ContainerOf(const Location& place) {
  return std::string_view(place.bucket()).substr(0, place.bucket().find('@'));
}

// The path of `place`, in the bucket of `other`; nothing unless the two buckets have the same name.
std::optional<Location> SeenFrom(const Location& other, const Location& place) {
  if (ContainerOf(other) != ContainerOf(place) ||
      (other.scheme() != place.scheme() && !(other.is_azure() && place.is_azure())))
    return std::nullopt;
  return other.Root().Child(place.path());
}

// Whether two stores are really one: an object that `listed` lists is also found through `other`.
bool ShowSameObject(ObjectStore& listed, ObjectStore& other) {
  std::optional<ObjectInfo> sample;
  for (std::vector<std::string> folders = {""}; !sample && !folders.empty();) {
    const std::string folder = std::move(folders.back());
    folders.pop_back();
    listed.List({.folder = folder, .on_folder = [&](std::string below) { folders.push_back(std::move(below)); }},
                [&](ObjectInfo object) { sample = std::move(object); });
  }
  try {
    const auto seen = sample ? other.Stat(sample->key) : std::nullopt;
    return seen && sample && seen->IsSameAs(*sample);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kConfig) throw;
    return false;
  }
}

}  // namespace

void RequireApart(const MoveTerms& terms, FileAccess& access, bool has_record) {
  const Location to = terms.to.path.Resolved();
  for (const Location& root : terms.placement.roots()) {
    const auto from = SeenFrom(to, root);
    if (!from || (!from->Contains(to) && !to.Contains(*from))) continue;
    // Two servers may each have a bucket of this name. A destination with a relocation record has passed this test
    // before, and now holds copies that could mislead it.
    if (!to.is_local() && !terms.has_same_access &&
        (has_record || !ShowSameObject(*access.StoreAt(root), *terms.access->StoreAt(*from))))
      continue;
    throw Error(ErrorKind::kConfig, "{} {} the table's own place, {}; choose a destination apart from it",
                terms.to_spelling, *from == to ? "is" : (from->Contains(to) ? "lies inside" : "contains"),
                root.ToString());
  }
}

void RequireEmpty(ObjectStore& store) {
  store.List({.keys_only = true}, [&](const ObjectInfo& object) {
    throw Error(ErrorKind::kConfig, "{} holds something else, such as {}; choose an empty destination",
                store.root().ToString(), Excerpt(object.key));
  });
}

Destination::Destination(std::shared_ptr<ObjectStore> root, std::string_view progress_folder)
    : root_(std::move(root)), key_(fmt::format("{}/{}", progress_folder, kRelocationRecordName)) {
  const auto object = root_->Stat(key_);
  const auto bytes = object ? root_->Get(key_) : std::nullopt;
  if (!object || !bytes) return;
  const auto damage = DamageIn([&] {
    const Json record = kStoredRecord.Unseal(*bytes, root_->Describe(key_));
    claim_ = {PercentDecode(record.at("source").get<std::string>()), record.at("table"), record.at("mode")};
    offered_ = record.at("offered").get<CommitNames>();
    if (record.at("finished")) finished_ms_ = object->modified_ms;
  });
  if (damage) {
    throw Error(ErrorKind::kData,
                "{}, which records the relocation, is damaged: {}; restore it, or choose an empty destination",
                root_->Describe(key_), *damage);
  }
  is_new_ = false;
}

void Destination::RequireFreeFor(const Claim& claim, bool may_hold_files) {
  const std::string here = root_->root().ToString();
  if (is_new_) {
    if (!may_hold_files) RequireEmpty(*root_);
    claim_ = claim;
  } else if (claim_.source != claim.source || claim_.table_id != claim.table_id) {
    throw Error(ErrorKind::kConfig, "{} holds something else: another table, from {}; choose an empty destination",
                here, claim_.source);
  } else if (claim_.mode != claim.mode) {
    throw Error(ErrorKind::kConfig,
                "the move to {} was begun with other flags ({}); repeat those, or choose an empty destination", here,
                claim_.mode.empty() ? "none of --as, --current-only and --data-only" : claim_.mode);
  }
}

void Destination::RequireOffered(const CommitNames& commits) const {
  if (std::ranges::includes(offered_, commits)) return;
  throw Error(ErrorKind::kConfig,
              "the table at the destination has commits of its own, so it cannot catch up with {}; keep the one that "
              "you need, or choose an empty destination and a free name",
              claim_.source);
}

std::string Destination::Encode(bool is_finished) const {
  return kStoredRecord.Seal({{"source", PercentEncode(claim_.source, "-._~/:=@")},
                             {"table", claim_.table_id},
                             {"mode", claim_.mode},
                             {"offered", offered_},
                             {"finished", is_finished}});
}

void Destination::Begin() {
  if (std::exchange(has_begun_, true)) return;
  if (!is_new_) return root_->Put(key_, Encode(false));
  if (CreateObject(*root_, key_, Encode(false))) return;
  throw Error(ErrorKind::kConfig, "another relocation has just taken {}; choose an empty destination",
              root_->root().ToString());
}

void Destination::Offer(CommitNames commits) {
  offered_ = std::move(commits);
  root_->Put(key_, Encode(false));
}

void Destination::Finish() { root_->Put(key_, Encode(true)); }

}  // namespace lakefeed::relocate
