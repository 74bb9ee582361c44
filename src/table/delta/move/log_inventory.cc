#include "table/delta/move/log_inventory.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "base/text.h"
#include "table/delta/deletion_vector.h"
#include "table/delta/read/delta_reader.h"

namespace lakefeed::delta {

std::vector<ObjectInfo> ListRetainedLog(const DeltaLog& log) {
  std::vector<ObjectInfo> listing = ListLog(log.store(), 0, false);
  std::erase_if(listing, [&](const ObjectInfo& file) {
    const std::vector<std::string_view> words = SplitText(BaseName(file.key), '.');
    const bool is_range = words.size() == 4 && words[2] == "compacted";
    return ParseInteger(words[is_range ? 1 : 0]) > log.snapshot().version ||
           (words.back() != "json" && words.back() != "crc" && words.back() != "parquet");
  });
  return listing;
}

void LogInventory::VisitAction(const std::string& name, Json& action, Need need) const {
  if (see_) see_(name, action);
  // Writers leave out, or get wrong, the size of a file that they remove.
  const bool is_recorded = name != "remove";
  visit_({.path = log_.PathOf(action),
          .need = need,
          .bytes = is_recorded ? MemberOr<int64_t>(action, "size", -1) : -1,
          .rows = is_recorded ? RowCountOf(action) : -1,
          .is_parquet = true});
  const Json& vector = Member(action, "deletionVector");
  if (std::string path = vector.is_null() ? "" : VectorPath(vector, log_.store().root()); !path.empty())
    visit_({.path = std::move(path), .need = need});
}

void LogInventory::VisitLive() const {
  access_.Decoding(log_.store().Describe(kLogFolder), [&] {
    log_.VisitFileActions([&](const std::string& name, Json& action) {
      if (name == "add") return VisitAction(name, action, Need::kLive);
      if (see_) see_(name, action);
    });
  });
}

void LogInventory::VisitHistory(const std::vector<ObjectInfo>& listing, int64_t from_version) const {
  std::multimap<int64_t, Checkpoint> checkpoints;
  for (Checkpoint& whole : WholeCheckpoints(listing)) checkpoints.emplace(whole.version, std::move(whole));
  std::vector<int64_t> readable;
  std::vector<int64_t> stray;  // before every checkpoint, or after a gap
  int64_t reached = from_version - 1;
  for (const ObjectInfo& file : listing) {
    const int64_t version = VersionOf(file.key).value_or(-1);
    if (version < from_version) continue;
    const bool is_commit = file.key == CommitKey(version);
    const bool follows_on =
        version == reached + 1 && std::ranges::binary_search(listing, CommitKey(version), {}, &ObjectInfo::key);
    if (const auto checkpoint = checkpoints.find(version);
        checkpoint != checkpoints.end() && version > reached && !follows_on) {
      access_.Decoding(log_.store().Describe(file.key), [&] {
        VisitCheckpoint(log_.store(), checkpoint->second, Actions::kOfFiles,
                        [&](const std::string& name, Json& action) {
                          if (name == "add") return VisitAction(name, action, Need::kVacuumable);
                          if (see_) see_(name, action);
                        });
      });
      reached = version;
    }
    if (!is_commit) continue;
    if (follows_on) reached = version;
    // The commit of a log's first checkpoint may name a change feed that was not kept.
    (follows_on ? readable : stray).push_back(version);
  }
  VisitCommits(readable, Need::kVacuumable, true);
  VisitCommits(stray, Need::kOptional, true);
}

void LogInventory::VisitCommits(const std::vector<int64_t>& versions, Need need, bool with_removed) const {
  ObjectStore& store = log_.store();
  ParallelFor(versions.size(), store.root().is_local() ? AvailableCores() : kRequestConcurrency, [&](size_t i) {
    const std::string where = store.Describe(CommitKey(versions[i]));
    const auto text = store.Get(CommitKey(versions[i]));
    if (!text) throw ObjectChanged(where, true);
    VisitCommit(*text, where, Actions::kOfFiles, [&](const std::string& name, Json& action) {
      if (name != "remove") return VisitAction(name, action, need);
      if (with_removed) return VisitAction(name, action, Need::kOptional);
      if (see_) see_(name, action);
    });
  });
}

}  // namespace lakefeed::delta
