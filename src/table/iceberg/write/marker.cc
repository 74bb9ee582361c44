#include "table/iceberg/write/marker.h"

#include <algorithm>
#include <unordered_map>

#include "base/text.h"
#include "base/version.h"
#include "table/iceberg/commit/committer.h"

namespace lakefeed::iceberg {
namespace {

constexpr int kMarkerVersion = 1;
constexpr std::string_view kPropertyPrefix = "lakefeed.marker.";
constexpr const char* kWriterKey = "lakefeed.pipeline";
constexpr const char* kNumberKey = "lakefeed.marker";

int64_t TimeOf(const Json& snapshot) { return MemberOr<int64_t>(snapshot, "timestamp-ms", 0); }

Marker MarkerOf(const Json& snapshot, int64_t number) {
  return {number, IdOf(snapshot), ParentOf(snapshot), SequenceOf(snapshot), TimeOf(snapshot)};
}

std::optional<Marker> FromProperty(const Metadata& metadata, const std::string& writer) {
  const std::string key = fmt::format("{}{}", kPropertyPrefix, writer);
  const auto text = metadata.Property(key);
  if (!text) return std::nullopt;
  try {
    const Json stored = ParseJson(*text);
    RequireKnownVersion(fmt::format("the table property {}", key), stored.at("version"), kMarkerVersion);
    return MarkerOf(stored, stored.at("marker"));
  } catch (const Json::exception&) {
    throw Error(
        ErrorKind::kData,
        "the table property {} is damaged; set it back from an earlier metadata file, or remove it and run again", key);
  }
}

// Whether a snapshot is surely older than the marker's. Format version 1 has no sequence numbers, so times decide
// there, with an hour's allowance for writers' clocks.
bool IsBefore(int64_t sequence, int64_t time_ms, const Marker& marker) {
  return marker.sequence > 0 ? sequence < marker.sequence : time_ms < marker.time_ms - kHourMs;
}

// The snapshots of the current metadata, and of earlier files as they are needed.
class History {
 public:
  History(const Metadata& current, FileAccess& access)
      : files_{current}, unread_(current.EarlierFiles()), access_(access) {}

  enum class Step { kParent, kRoot, kUnknown };

  // Some engines forget a parent when it expires, so a root is believed only in the oldest file that has it.
  Step ParentOf(int64_t id, const Json*& snapshot) {
    snapshot = nullptr;
    for (size_t i = 0; i < files_.size() || ReadEarlier(); ++i) {
      const Json* const found = files_[i].SnapshotWithId(id);
      if (found == nullptr && snapshot != nullptr) return Step::kRoot;
      if (found != nullptr) snapshot = found;
      if (found != nullptr && iceberg::ParentOf(*found)) return Step::kParent;
    }
    return Step::kUnknown;
  }

 private:
  bool ReadEarlier() {
    if (unread_.empty()) return false;
    const std::string file = std::move(unread_.back());
    unread_.pop_back();
    try {
      files_.push_back(DecodeMetadata(access_.Read(file), file, access_));
      return true;
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kUnavailable || error.kind() == ErrorKind::kBug) throw;
      unread_.clear();
      return false;
    }
  }

  std::vector<Metadata> files_;  // newest first
  std::vector<std::string> unread_;
  FileAccess& access_;
};

}  // namespace

std::pair<std::string, std::string> Mark(Json& snapshot, const std::string& writer, int64_t number) {
  snapshot["summary"][kWriterKey] = writer;
  snapshot["summary"][kNumberKey] = std::to_string(number);
  Json stored = {{"version", kMarkerVersion}, {"marker", number}};
  for (const char* key : {"snapshot-id", "parent-snapshot-id", "sequence-number", "timestamp-ms"}) {
    if (snapshot.contains(key)) stored[key] = snapshot[key];
  }
  return {fmt::format("{}{}", kPropertyPrefix, writer), DumpJson(stored)};
}

std::string WriterOf(const Json& snapshot) {
  return MemberOr<std::string>(Member(snapshot, "summary"), kWriterKey, "");
}

std::optional<Marker> FindMarker(const Metadata& metadata, const std::string& writer) {
  const std::optional<Marker> stored = FromProperty(metadata, writer);
  // A summary that is ahead of the property is right: its rows are in the table.
  const Json* snapshot = metadata.Head();
  for (size_t left = Member(metadata.json(), "snapshots").size(); snapshot != nullptr && left > 0; --left) {
    if (stored && IsBefore(SequenceOf(*snapshot), TimeOf(*snapshot), *stored)) break;
    if (const Json& summary = Member(*snapshot, "summary"); Member(summary, kWriterKey) == writer) {
      const int64_t number = ParseInteger(MemberOr<std::string>(summary, kNumberKey, "")).value_or(-1);
      return number > (stored ? stored->number : -1) ? MarkerOf(*snapshot, number) : stored;
    }
    snapshot = metadata.SnapshotWithId(ParentOf(*snapshot).value_or(-1));
  }
  return stored;
}

std::vector<std::string> WritersOf(const Metadata& metadata) {
  std::vector<std::string> writers;
  for (const auto& [key, value] : Member(metadata.json(), "properties").items()) {
    if (key.starts_with(kPropertyPrefix)) writers.push_back(key.substr(kPropertyPrefix.size()));
  }
  return writers;
}

bool IsRolledBack(const Metadata& metadata, const Marker& marker, int64_t known_descendant, FileAccess& access) {
  if (metadata.Head() == nullptr) return true;
  History history(metadata, access);
  std::unordered_map<int64_t, bool> seen;
  for (int64_t id = IdOf(*metadata.Head()); id != marker.snapshot_id && id != known_descendant;) {
    if (id == marker.parent_id) return true;
    if (std::exchange(seen[id], true)) throw DamagedFile("the snapshot {} is its own ancestor", id);
    const Json* snapshot = nullptr;
    const History::Step step = history.ParentOf(id, snapshot);
    if (snapshot == nullptr) return false;
    if (step == History::Step::kRoot || IsBefore(SequenceOf(*snapshot), TimeOf(*snapshot), marker)) return true;
    if (step == History::Step::kUnknown) return false;
    id = ParentOf(*snapshot).value_or(-1);
  }
  return false;
}

}  // namespace lakefeed::iceberg
